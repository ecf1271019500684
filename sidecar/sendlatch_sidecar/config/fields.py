"""The kinds of value that a configuration holds: names, paths, URLs, addresses and lists."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from sendlatch._message import addresses, headers
from sendlatch_sidecar.screening.validation import NAME

# A URL, a Slack token, a webhook's secret, or a secret of Google's.
_SECRET = re.compile(r"https?://|x(ox[a-z]|app)-\d+-|(whsec_|GOCSPX-)[\w+/=-]{24,}$")


def matching(pattern: str, wanted: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"must be {wanted}")
        return value

    return AfterValidator(check)


def address_or_off(usual_port: int) -> AfterValidator:
    return matching(f"off|{HOST_AND_PORT}", f'HOST:PORT, such as "127.0.0.1:{usual_port}", or "off"')


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    if (name := str(path)) != name.strip():
        raise ValueError("has a space at one end. Remove it, and rename any file whose name has it")
    return Path(info.context or "", path.expanduser())


def _is_no_secret(value: Any) -> Any:
    """The error for a file that is not there quotes its path, and goes to the log."""
    if isinstance(value, str) and _SECRET.match(value.strip()):
        raise ValueError("is the path of a file. Save this value in one, and name that file here")
    return value


def anchored(url: str, folder: Path) -> str:
    """A URL that names a local path, with that path made absolute."""
    url = url.strip()
    scheme, _, rest = url.partition(":")
    if scheme not in ("unix", "sqlite", "maildir"):
        return url
    if not rest or rest.lstrip("/") == ":memory:":
        raise ValueError(f"needs a path, as in {scheme}:PATH")
    # Trimming it would pass over a file that has been in use under that name.
    if (path := rest.removeprefix("//"))[:1].isspace():
        raise ValueError(f"has a space after {scheme}:. Remove it, and rename any file whose name begins with it")
    return f"{scheme}:{folder / Path(path).expanduser()}"


def _domain(value: str) -> str:
    domain = addresses.domain_of(addresses.tidy("x@" + value.strip().removeprefix("@"), "domain"))
    if not re.fullmatch(r"[a-z0-9.-]+", domain):
        raise ValueError("must be a domain such as acme.example, which covers its subdomains too")
    return domain


def _header_pattern(pattern: str) -> str:
    if not headers.is_name(pattern.replace("*", "x").replace("?", "x")):
        raise ValueError("must be a header's name, with * or ?, such as X-Ticket-*")
    if headers.is_barred(pattern):
        raise ValueError(f"{pattern} chooses people or structure, so it can never be allowed")
    return pattern


def _listed(value: Any) -> Any:
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else value


HOST_AND_PORT = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):(?:[0-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])"
Name = Annotated[str, matching(NAME, "letters, digits and . _ @ + -, without spaces, starting with a letter or digit")]
ActorPattern = Annotated[str, matching(r"[\w.@+*?-]+", "a name, with * or ?")]
SlackUserId = Annotated[str, matching("[TE][A-Z0-9]+/[UW][A-Z0-9]+", 'TEAM_ID/USER_ID, such as "T024BE7LD/U0G9QF9C6"')]
File = Annotated[Path, BeforeValidator(_is_no_secret), AfterValidator(_beside_file)]
Url = Annotated[str, AfterValidator(lambda url, info: anchored(url, info.context or Path.cwd()))]
Address = Annotated[str, BeforeValidator(lambda value: str(value).strip())]
Domain = Annotated[str, AfterValidator(_domain)]
HeaderPattern = Annotated[str, AfterValidator(_header_pattern)]
OneOrMore = BeforeValidator(_listed)
