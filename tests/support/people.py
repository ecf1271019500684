"""Reviewers and viewers of every kind of reach, as seen from a grant of `agent` in the tenant `default`."""

import tomlkit

from sendlatch_sidecar.identity.tokens import new_token, token_hash

# "own" has that actor among others, "other" has only others, and "far" has another tenant.
_OWN, _OTHER = {"actors": ["billing", "ag*"]}, {"actors": ["sec*", "Agent", "agen", "a_ent"]}
PEOPLE = {
    "own reviewer": {"roles": "reviewer", **_OWN},
    "other reviewer": {"roles": "reviewer", **_OTHER},
    "viewer": {"roles": "viewer"},
    "own viewer": {"roles": "viewer", **_OWN},
    "other viewer": {"roles": "viewer", **_OTHER},
    "far viewer": {"roles": "viewer", "tenants": ["far"]},
}
TOKENS = {caller: new_token() for caller in (*PEOPLE, "other agent")}


def entries():
    """For the end of a configuration file. It has a second agent too."""
    everyone = PEOPLE | {"other agent": {"name": "second", "roles": "agent"}}
    tables = [
        {"name": caller.replace(" ", "-"), **fields, "tokens": token_hash(TOKENS[caller])}
        for caller, fields in everyone.items()
    ]
    return tomlkit.dumps({"principals": tables})
