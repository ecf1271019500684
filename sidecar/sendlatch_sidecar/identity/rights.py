"""Who holds which token. Taking a right out of the file works whatever else is wrong with it."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sendlatch.errors import Invalid
from sendlatch_sidecar.config import tomlfile
from sendlatch_sidecar.config.loading import principals_in
from sendlatch_sidecar.config.schema import PrincipalConfig
from sendlatch_sidecar.core.principal import Principal

#: By a token's hash.
Holders = Mapping[str, Principal]


def holders_of(principals: Iterable[PrincipalConfig]) -> Holders:
    return {hashed: one.principal() for one in principals for hashed in one.tokens}


def holders_despite_faults(path: Path, before: Holders) -> Holders | None:
    """What a file that cannot be loaded still grants. None if it cannot be read or names no token at all.

    If its principals are sound, they hold. If not, a token stays only while the file still shows it unchanged.
    """
    try:
        text = tomlfile.read_text(path)
    except Invalid:
        return None
    data: dict[str, Any] = {}
    with suppress(Invalid):
        data = tomlfile.parse(path, text)
        if principals := principals_in(data, path):
            return holders_of(principals)
    if "sha256:" not in text and "principals" not in text:
        return None
    written = set(re.findall(r"sha256:[0-9a-f]{64}", re.sub(r"#.*", "", text)))
    sound = holders_of(_sound_entries(data.get("principals")))
    return {hashed: who for hashed, who in before.items() if hashed in written and sound.get(hashed, who) == who}


def _sound_entries(entries: object) -> Iterable[PrincipalConfig]:
    for entry in entries if isinstance(entries, list) else ():
        with suppress(ValidationError):
            yield PrincipalConfig.model_validate(entry)
