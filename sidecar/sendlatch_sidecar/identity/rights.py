"""Who holds which token, and what [sso] gives. Taking a right out of the file works whatever else is wrong with it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from sendlatch.errors import Invalid
from sendlatch_sidecar.config import tomlfile
from sendlatch_sidecar.config.loading import principals_in, sso_in
from sendlatch_sidecar.config.schema import PrincipalConfig
from sendlatch_sidecar.config.sso import Access, Sso
from sendlatch_sidecar.core.principal import Principal
from sendlatch_sidecar.identity.credentials import SlackUser
from sendlatch_sidecar.identity.people import People

M = TypeVar("M", bound=BaseModel)
#: By a token's hash, or a Slack user's reference.
Holders = Mapping[str, Principal]


class Rights(NamedTuple):
    holders: Holders
    #: Every principal whose entry is sound, with or without a token.
    named: Sequence[Principal]
    entries: Sequence[PrincipalConfig]
    #: False if some entry may have been passed over for a fault.
    whole: bool = True


def rights_of(principals: Sequence[PrincipalConfig]) -> Rights:
    named = [one.principal() for one in principals]
    holders = {held: who for one, who in zip(principals, named, strict=True) for held in references(one)}
    return Rights(holders, named, principals)


def references(entry: PrincipalConfig) -> list[str]:
    return [*entry.tokens, SlackUser(entry.slack).reference] if entry.slack else entry.tokens


def rights_despite_faults(path: Path, before: Holders) -> Rights | None:
    """What a file that cannot be loaded still grants. None if it cannot be read or names no token at all.

    If its principals are sound, they hold. If not, a token works only while its own entry, read alone, is sound
    and gives it the same rights as `before`.
    """
    try:
        text = tomlfile.read_text(path)
    except Invalid:
        return None
    data: dict[str, Any] = {}
    with suppress(Invalid):
        data = tomlfile.parse(path, text)
        if principals := principals_in(data, path):
            return rights_of(principals)
    if "sha256:" not in text and "principals" not in text:
        return None
    parts = [data] if data else _sound_tables(path, text)
    granted, named, entries, _ = rights_of(
        [one for part in parts for one in _sound(PrincipalConfig, part, "principals")]
    )
    kept = {hashed: who for hashed, who in before.items() if granted.get(hashed) == who}
    # A stray bracket can cut a table short, so what one lacks shows no purpose unless the whole file parses.
    return Rights(kept, named if data else [], entries, whole=False)


def sso_despite_faults(path: Path, before: Sso | None) -> tuple[Sso | None, bool]:
    """What [sso] still gives in a file that cannot be loaded, and whether the table is sound, so that all of it holds.

    If it is not, a claim and value of `before` holds only while the file still has all its entries, for the same issuer
    and client. With only some of them, it would seem to have been narrowed, and lose its approvals for good.
    """
    text, parts = "", []
    with suppress(Invalid):
        text = tomlfile.read_text(path)
        parts = [tomlfile.parse(path, text)]
        return sso_in(parts[0], path), True
    if before is None:
        return None, True
    tables = [part["sso"] for part in parts or _sound_tables(path, text) if isinstance(part.get("sso"), dict)]
    registration = {"issuer": before.issuer, "client_id": before.client_id}
    said = ((str(table[key]), was) for table in tables for key, was in registration.items() if key in table)
    same = all(now.rstrip("/") == was.rstrip("/") for now, was in said)
    given = [entry for table in tables for entry in _sound(Access, table, "access")] if same else []
    name_of = People(before).name_of
    lost = {name_of(entry) for entry in before.access if entry not in given}
    return before.with_only(entry for entry in before.access if name_of(entry) not in lost), False


def _sound_tables(path: Path, text: str) -> Iterable[dict[str, Any]]:
    for table in re.split(r"(?m)^(?=[ \t]*\[)", text):
        with suppress(Invalid):
            yield tomlfile.parse(path, table)


def _sound(model: type[M], table: dict[str, Any], key: str) -> Iterable[M]:
    entries = table.get(key)
    for entry in entries if isinstance(entries, list) else [entries]:
        with suppress(ValidationError):
            yield model.model_validate(entry)
