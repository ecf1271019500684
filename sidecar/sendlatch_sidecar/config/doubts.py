"""Settings that are valid, and so stay valid, but are probably not what was meant."""

import difflib
import re
from collections.abc import Iterator

from pydantic import BaseModel

from sendlatch._message.addresses import QUOTED_STRING
from sendlatch_sidecar.config.loading import PREFIX, variables
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.core.principal import Role, matcher
from sendlatch_sidecar.core.spans import HOUR, SECOND

NO_LOGIN = "It has a password_file and no username, so it does not log in. Add the one, or remove the other."


def about(config: Config) -> Iterator[tuple[str, str]]:
    """Each one's key, and what follows from it."""
    yield from _misspelt_variables(config)
    if config.retention and config.retention < HOUR:
        yield "retention", f'Emails are purged after {config.retention / SECOND:g} seconds. For days, write "30d".'
    agents = [(one.tenants[0], one.name) for one in config.principals if Role.AGENT in one.roles]
    in_use = {tenant for one in config.principals for tenant in one.tenants}
    for name, tenant in config.tenants.items():
        if name not in in_use:
            yield f"tenants.{name}", "No principal here has this tenant. Check its name."
        for index, mail in enumerate(tenant.mail):
            if any(re.search(r"[\s<;]", re.sub(QUOTED_STRING, "", sender)) for sender in mail.senders):
                yield f"tenants.{name}.mail[{index}].senders", "One matches nobody. Give each as a bare address."
            if mail.ignores_password:
                yield f"tenants.{name}.mail[{index}].password_file", NO_LOGIN
        for index, endpoint in enumerate(tenant.notify):
            if not any(home == name and matcher(endpoint.actor_patterns)(agent) for home, agent in agents):
                yield f"tenants.{name}.notify[{index}]", "It matches no agent. Check the tenant's name, and actors."


def _misspelt_variables(config: Config) -> Iterator[tuple[str, str]]:
    """Only near misses, since clients and Kubernetes have variables with this prefix too."""
    tables = [(name, value) for name, value in config if isinstance(value, BaseModel) and name != "tls"]
    known = [*Config.model_fields, *(f"{name}__{key}" for name, table in tables for key, _ in table)]
    for variable, keys, _ in variables():
        if keys[0] not in Config.model_fields:
            for close in difflib.get_close_matches("__".join(keys), known, 1, 0.8):
                yield variable, f"It has no effect. Did you mean {PREFIX}{close.upper()}?"
