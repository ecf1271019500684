"""Requests to a token endpoint. Of a refusal only its codes are kept, since its words may repeat a secret."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx

from sendlatch._wire.connection import FilePath
from sendlatch.adapter.api import Answer
from sendlatch.adapter.https import cause_of, client_for
from sendlatch.adapter.oauth.secrets import read_value
from sendlatch.adapter.oauth.settings import OAuth
from sendlatch.errors import MailUnavailable

_TIMEOUT = httpx.Timeout(30.0)
_CLIENT_REMEDY = "Check oauth.client_id, and put a current secret in client_secret_file; no restart is needed."
_REMEDIES = {
    "invalid_grant": "",
    "interaction_required": "",
    "consent_required": "",
    "login_required": "",
    "access_denied": "",
    "admin_policy_enforced": "An administrator must allow this application.",
    "invalid_client": _CLIENT_REMEDY,
    "deleted_client": _CLIENT_REMEDY,
    "disabled_client": _CLIENT_REMEDY,
    "unauthorized_client": _CLIENT_REMEDY,
    "invalid_scope": "Check oauth.scope.",
    "invalid_request": "Check the oauth settings.",
    "unsupported_grant_type": "Check the oauth settings.",
}


class Refusal(Exception):
    def __init__(self, url: httpx.URL, answer: Answer) -> None:
        code, words = str(answer.fields.get("error")), str(answer.fields.get("error_description"))
        codes = [str(answer.status), *([code] if code in _REMEDIES else []), *re.findall(r"^AADSTS\d{4,8}\b", words)]
        super().__init__(f"The OAuth server {url.host} answered {' '.join(codes)}.")
        #: Whether asking again cannot help.
        self.is_final = answer.status < 500 and answer.status != 429
        self.is_about_user = re.match(r"Invalid email or User ID|Invalid impersonation", words) is not None
        #: Empty if that depends on the flow.
        self.remedy = _REMEDIES.get(code, "Check oauth.token_url.") if self.is_final else "It will be asked again."


@contextmanager
def session(url: str, ca_file: FilePath | None) -> Iterator[httpx.Client]:
    """Any answer but a token raises Refusal before a library sees it, so none can quote it or try again."""

    def check(response: httpx.Response) -> None:
        response.read()
        answer = Answer.of(response)
        if answer.status != 200 or "error" in answer.fields or "access_token" not in answer.fields:
            raise Refusal(response.request.url, answer)

    try:
        with client_for(url, ca_file, _TIMEOUT) as http:
            http.event_hooks = {"response": [check]}
            yield http
    except httpx.HTTPError as error:
        raise MailUnavailable(f"Cannot reach the OAuth server {httpx.URL(url).host}: {cause_of(error)}") from None


def request_token(oauth: OAuth, ca_file: FilePath | None, grant_type: str, **fields: str) -> Mapping[str, Any]:
    from authlib.oauth2.client import OAuth2Client

    if oauth.client_secret_file:
        fields["client_secret"] = read_value(oauth.client_secret_file, "client secret")
    given: dict[str, Any] = {name: value for name, value in fields.items() if value}
    with session(oauth.token_url, ca_file) as http:
        # The client is named in the form, which both Google and Microsoft take, so no header is added.
        client = OAuth2Client[Mapping[str, Any], httpx.Response](http, oauth.client_id)
        try:
            return client.fetch_token(
                oauth.token_url, grant_type=grant_type, auth=httpx.Auth(), client_id=oauth.client_id, **given
            )
        except (ValueError, TypeError):
            raise MailUnavailable("The OAuth server's answer makes no sense. Check oauth.token_url.") from None
