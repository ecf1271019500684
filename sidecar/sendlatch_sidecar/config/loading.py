"""Makes the configuration from its file, the environment and the flags of a command."""

import os
import re
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any

from sendlatch.errors import Invalid
from sendlatch_sidecar.config import tomlfile
from sendlatch_sidecar.config.fields import anchored
from sendlatch_sidecar.config.reloading import Reloading
from sendlatch_sidecar.config.schema import Config, PrincipalConfig, Principals
from sendlatch_sidecar.config.sso import Sso
from sendlatch_sidecar.logs import log

PREFIX = "SENDLATCH_"
_FOLLOWED = ("principals", "sso")


def load(path: Path, mail: str | None = None, default_mail: str | None = None, **flags: str | None) -> Config:
    """Flags override SENDLATCH_* variables, which override the file.

    Paths are relative to the file, except in flags, where they are relative to the working directory.
    """
    data = tomlfile.parse(path, tomlfile.read_text(path))
    overrides = _set_from_environment(data, path, Config.model_fields)
    for name, flag in flags.items():
        if flag:
            overrides[(name,)] = f"--{name.replace('_', '-')}"
            data[name] = str(Path(flag).absolute()) if name == "policy" else _from_here(flag)
    if url := mail or (None if _has_mail_url(data) else default_mail):
        for tenant in _tenants_of_principals(data, path):
            _set(data, keys := ("tenants", tenant, "mail", "url"), _from_here(url))
            overrides[keys] = "--mail" if mail else "--default-mail"
    return tomlfile.validated(Config, data, path, overrides)


def principals_in(data: dict[str, Any], path: Path) -> list[PrincipalConfig]:
    """The principals of a parsed file, whatever is wrong with the rest of it."""
    return tomlfile.validated(Principals, {"principals": data.get("principals", [])}, path).principals


def sso_in(data: dict[str, Any], path: Path) -> Sso | None:
    """The same for its [sso] table."""
    given = _set_from_environment(only := {"sso": data["sso"]} if "sso" in data else {}, path, among={"sso"})
    overrides = {keys[1:]: variable for keys, variable in given.items()}
    return tomlfile.validated(Sso, only["sso"], path, overrides) if only else None


def follow(path: Path, **flags: str | None) -> Reloading[Config]:
    """The configuration of a serving sidecar. Of a later version, only principals and [sso] apply at once."""

    def load_with_principals() -> Config:
        config = load(path, **flags)
        if not config.principals:  # As a file is, for a moment, while some editors save it.
            raise Invalid(f"{path} has no principals, so nobody could call. Add one with `sendlatch token add`.")
        return config

    def say_what_waits() -> None:
        waiting = [key for key, value in followed.current if key not in _FOLLOWED and value != getattr(first, key)]
        if waiting:
            log.warning("restart to apply", keys=waiting)

    followed = Reloading("configuration", path, load_with_principals)
    first = followed.current
    followed.on_loaded.append(say_what_waits)
    return followed


def variables() -> Iterator[tuple[str, list[str], str]]:
    """Each one with our prefix: its name, the keys that it spells, and its value."""
    for variable, value in os.environ.items():
        if variable.startswith(PREFIX):
            yield variable, variable.removeprefix(PREFIX).lower().split("__"), value


def _set_from_environment(data: dict[str, Any], path: Path, among: Container[str]) -> dict[tuple[str, ...], str]:
    overrides = {}
    for variable, keys, value in variables():
        if keys[0] in among and value:
            if keys[0] == "tenants" and len(keys) > 1:
                keys[1] = _tenant_named(keys[1], variable, data, path)
            _set(data, keys, value)
            overrides[tuple(keys)] = variable
    return overrides


def _tenant_named(name: str, variable: str, data: dict[str, Any], path: Path) -> str:
    tables = data.get("tenants")
    known = {*(tables if isinstance(tables, dict) else ()), *_tenants_of_principals(data, path)}
    fitting = [name] if name in known else sorted(one for one in known if _in_variable(one) == _in_variable(name))
    if len(fitting) > 1:
        raise Invalid(f"{variable} could be for the tenant {' or '.join(fitting)}. Set it in {path}.")
    return fitting[0] if fitting else name


def _in_variable(name: str) -> str:
    """A variable's name is in capitals, and a shell allows no hyphen or dot in it."""
    return re.sub(r"\W", "_", name.upper())


def _tenants_of_principals(data: dict[str, Any], path: Path) -> set[str]:
    return {tenant for one in principals_in(data, path) for tenant in one.tenants}


def _has_mail_url(data: dict[str, Any]) -> bool:
    tenants = data.get("tenants")
    found = [one.get("mail") for one in tenants.values() if isinstance(one, dict)] if isinstance(tenants, dict) else []
    mailboxes = (one for some in found for one in (some if isinstance(some, list) else [some]))
    return any(isinstance(one, dict) and one.get("url") for one in mailboxes)


def _from_here(url: str) -> str:
    try:
        return anchored(url, Path.cwd())
    except ValueError:
        return url  # Validation says what is wrong, and names the key.


def _set(table: dict[str, Any], keys: Sequence[str], value: str) -> None:
    """A key under `mail` is set for each of the tenant's mailboxes."""
    key, *rest = keys
    if not rest:
        table[key] = value
        return
    inner = table.setdefault(key, {})
    for each in inner if key == "mail" and isinstance(inner, list) else [inner]:
        if isinstance(each, dict):  # Validation refuses anything else.
            _set(each, rest, value)
