"""Who holds which token. Taking a right out of the file works whatever else is wrong with it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from sendlatch.errors import Invalid
from sendlatch_sidecar.config import tomlfile
from sendlatch_sidecar.config.loading import principals_in
from sendlatch_sidecar.config.schema import PrincipalConfig
from sendlatch_sidecar.core.principal import Principal
from sendlatch_sidecar.identity.credentials import SlackUser

#: By a token's hash, or a Slack user's reference.
Holders = Mapping[str, Principal]


class Rights(NamedTuple):
    holders: Holders
    #: Every principal whose entry is sound, with or without a token.
    named: Sequence[Principal]
    #: False if some entry may have been passed over for a fault.
    whole: bool = True


def rights_of(principals: Sequence[PrincipalConfig]) -> Rights:
    named = [one.principal() for one in principals]
    return Rights({held: who for one, who in zip(principals, named, strict=True) for held in _references(one)}, named)


def _references(entry: PrincipalConfig) -> list[str]:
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
    granted, named, _ = rights_of([*(_sound_entries(data) if data else _sound_tables(path, text))])
    kept = {hashed: who for hashed, who in before.items() if granted.get(hashed) == who}
    # A stray bracket can cut a table short, so what one lacks shows no purpose unless the whole file parses.
    return Rights(kept, named if data else [], whole=False)


def _sound_tables(path: Path, text: str) -> Iterable[PrincipalConfig]:
    for table in re.split(r"(?m)^(?=[ \t]*\[)", text):
        with suppress(Invalid):
            yield from _sound_entries(tomlfile.parse(path, table))


def _sound_entries(data: dict[str, Any]) -> Iterable[PrincipalConfig]:
    entries = data.get("principals")
    for entry in entries if isinstance(entries, list) else ():
        with suppress(ValidationError):
            yield PrincipalConfig.model_validate(entry)
