"""Policies for tests."""

import hashlib

from tests.support import email, eventually


def rule(name, when, outcome, **more):
    return f"[[rules]]\nname = '{name}'\nwhen = '{when}'\neffect = '{outcome}'\n" + "".join(
        f"{k} = {v!r}\n" for k, v in more.items()
    )


def set_policy(gate, text):
    """Returns once it is in force."""
    gate.config.with_name("policy.toml").write_text(text)
    eventually(lambda: gate.agent.request(email()).policy == hashlib.sha256(text.encode()).hexdigest())
