"""Reads what a sign-on provider says of a person."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from sendlatch.errors import quoted
from sendlatch_sidecar.screening.characters import has_invisible, out_of_place, visible_line, without_invisible

Claims = Mapping[str, Any]

_MAX_NAME = 80
_MAX_VALUES_SHOWN = 10


def claim_at(claims: Claims, path: str) -> Any:
    """None if there is no such claim. A dot may be part of a name, as in a URL, or lead into an object."""
    if path in claims:
        return claims[path]
    for name, inner in claims.items():
        if isinstance(inner, dict) and path.startswith(f"{name}."):
            return claim_at(inner, path.removeprefix(f"{name}."))
    return None


def values(claims: Claims, claim: str) -> list[str]:
    if claim == "email" and not _is_verified(claims):
        return []
    given = claim_at(claims, claim)
    listed = given if isinstance(given, list) else [given]
    return [one if isinstance(one, str) else json.dumps(one) for one in listed if isinstance(one, str | int)]


def missing(claims: Claims, wanted: list[str]) -> list[str]:
    return [claim for claim in wanted if claim_at(claims, claim) is None]


def described(claims: Claims, wanted: list[str]) -> Iterator[str]:
    """What became of each wanted claim, for the person whom it is about."""
    absent = missing(claims, wanted)
    for claim in wanted:
        if claim not in absent:
            yield _described(claims, claim)
    if "groups" in absent and _has_too_many_groups(claims):
        absent.remove("groups")
        yield (
            "You are in too many groups for the provider to list them (a group overage), so yours are not known. "
            "Access can be given by an app role instead, or the provider can list only this application's groups."
        )
    if absent:
        yield f"The provider sent no claim named {' or '.join(absent)}."


def display_name(claims: Claims) -> str:
    given = (claims.get(claim) for claim in ("name", "preferred_username", "email", "sub"))
    name = " ".join(next(one for one in given if isinstance(one, str) and without_invisible(one).strip()).split())
    name = name[: _MAX_NAME + 1].encode(errors="replace").decode()
    shown = name if _is_ordinary(name) else visible_line(name)
    return shown if len(shown) <= _MAX_NAME else shown[: _MAX_NAME - 1] + "…"


def _is_ordinary(name: str) -> bool:
    """Persian and Indic names are spelt with joiners. A mark of direction could reorder the words around the name."""
    return not has_invisible(re.sub("[\u200c\u200d]", "", name)) and not out_of_place(name)


def _described(claims: Claims, claim: str) -> str:
    if claim == "email" and not _is_verified(claims):
        return "The provider has not verified your email address, so that does not count."
    held = values(claims, claim)
    if not held and claim_at(claims, claim):
        return f"The claim {claim} is not text, a whole number, a boolean or a list of them."
    more = f" and {len(held) - _MAX_VALUES_SHOWN} more" if held[_MAX_VALUES_SHOWN:] else ""
    return f"Your {claim}: {', '.join(map(quoted, held[:_MAX_VALUES_SHOWN])) or 'none'}{more}."


def _has_too_many_groups(claims: Claims) -> bool:
    return "hasgroups" in claims or claim_at(claims, "_claim_names.groups") is not None


def _is_verified(claims: Claims) -> bool:
    verified = claims.get("email_verified")
    return verified is True or verified == "true"  # Cognito sends text.
