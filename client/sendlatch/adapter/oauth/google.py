"""A Google service account's token for one user.

The credentials are built by hand from the key, so google-auth looks for no others, and asks no metadata server.
"""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from google.auth.crypt import RSASigner
from google.auth.exceptions import GoogleAuthError
from google.oauth2.service_account import Credentials

from sendlatch._wire.connection import FilePath
from sendlatch.adapter.oauth.endpoint import session


def request_token_as(
    user: str, key: dict[str, Any], token_url: str, scope: str, ca_file: FilePath | None
) -> Mapping[str, Any]:
    """Raises ValueError if the key cannot sign."""
    answer: dict[str, Any] = {}
    with session(token_url, ca_file) as http:

        def post(body: bytes, headers: dict[str, str], **_: object) -> SimpleNamespace:
            response = http.post(token_url, content=body, headers=headers)
            answer.update(response.json())
            return SimpleNamespace(status=response.status_code, headers=response.headers, data=response.content)

        try:
            signer = RSASigner.from_service_account_info(key)
            Credentials(
                signer, key["client_email"], token_url, scope.split(), subject=user, universe_domain="googleapis.com"
            ).refresh(post)
        except (GoogleAuthError, TypeError, ValueError):
            if not answer:
                raise ValueError from None
    return answer
