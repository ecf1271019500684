"""`token`: the principals in a configuration file, and their tokens."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sendlatch.errors import Invalid
from sendlatch_sidecar.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, say, say_json
from sendlatch_sidecar.identity.tokens import new_token, token_hash

if TYPE_CHECKING:
    from sendlatch_sidecar.config.entries import Entries, Entry
    from sendlatch_sidecar.config.schema import PrincipalConfig

_SHOWN_DIGITS = 12
Name = Annotated[str, typer.Argument(help="The principal. An agent's name is its actor.")]


def add(
    name: Name,
    role: Annotated[list[str] | None, typer.Option(help="agent, adapter, reviewer or viewer. May be repeated.")] = None,
    tenant: Annotated[list[str] | None, typer.Option(help="Repeat it for a reviewer or viewer of several.")] = None,
    actor: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN",
            help="An actor that an adapter sends for, or that a reviewer or viewer is limited to; * matches any text. "
            "May be repeated.",
        ),
    ] = None,
    subject: Annotated[str, typer.Option(help="Who this person is by single sign-on, as the page /me shows.")] = "",
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Make a token, and print only that. For a principal that exists, the old token works until removed.

    An option that is given replaces what such a principal had, for all its tokens. One that is left out stays.
    """
    from sendlatch_sidecar.cli import token_changes
    from sendlatch_sidecar.config.entries import checked, editing

    token, changed = new_token(), None
    roles, tenants, actors = role or [], tenant or [], actor or []
    with editing(config) as entries:
        if existing := _named(entries, name, tenants):
            token_changes.change(existing, roles, tenants, actors)
            if subject:
                existing.set("subject", subject)
            existing.set("tokens", [*existing.was.tokens, token_hash(token)])
            now = checked(config, entries.text())[entries.all.index(existing)]
            changed = token_changes.in_words(existing.was, now)
        elif roles:
            token_changes.check_namesakes([one.was for one in entries.all if one.was.name == name], roles, actors)
            entries.add(new_entry(name, roles, tenants or ["default"], actors, token, subject))
        else:
            raise Invalid(f"{name} is new, so give its --role: agent, adapter, reviewer or viewer.")
        _refuse_double_votes(
            config, [one for one in checked(config, entries.text()) if token_hash(token) in one.tokens]
        )
    if changed:
        typer.echo(changed, err=True)
    say_json({"name": name, "token": token}) if as_json else say(token)


def list_(config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """List the principals, with the start of each token's hash, oldest first."""
    from sendlatch_sidecar.config import tomlfile
    from sendlatch_sidecar.config.loading import principals_in

    principals = [
        one.model_dump(mode="json") for one in principals_in(tomlfile.parse(config, tomlfile.read_text(config)), config)
    ]
    if as_json:
        return say_json(principals)
    for one in principals:
        ids = " ".join(token.removeprefix("sha256:")[:_SHOWN_DIGITS] for token in one["tokens"])
        ids += f" slack:{one['slack']}" if one["slack"] else ""
        roles = "+".join(one["roles"])
        if one["actors"] and roles in ("reviewer", "viewer"):
            roles += f"({','.join(one['actors'])})"
        say(f"{one['name']:20} {roles:14} {','.join(one['tenants']):14} {ids}")
    return None


def remove(
    name: Name,
    token_id: Annotated[
        str, typer.Argument(metavar="[ID]", help="One token, as `token list` shows it. Default: all.")
    ] = "",
    tenant: Annotated[list[str] | None, typer.Option(help="If the name is in several tenants.")] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Remove a principal's tokens. Its sign-ins end with them. Without an ID, its Slack user goes too."""
    from sendlatch_sidecar.config.entries import editing

    with editing(config) as entries:
        existing = _named(entries, name, tenant or [])
        before = existing.was.tokens if existing else []
        kept = [token for token in before if not token.startswith(f"sha256:{token_id}")]
        slack = existing.was.slack if existing and not token_id else None
        if not existing or (kept == before and not slack):
            raise Invalid(f"{name} has no such token. See `sendlatch token list`.")
        existing.set("tokens", kept)
        if slack:
            existing.clear("slack")
    removed = len(before) - len(kept)
    if as_json:
        say_json({"name": name, "removed": removed} | ({"slack": slack} if slack else {}))
    else:
        say(f"Removed {removed} of {name}'s tokens{f', and their Slack user {slack}' if slack else ''}.")


def new_entry(
    name: str, roles: list[str], tenants: list[str], actors: list[str], token: str, subject: str = ""
) -> dict[str, Any]:
    fields = {
        "name": name,
        "roles": roles,
        "tenants": tenants,
        "actors": actors,
        "subject": subject,
        "tokens": [token_hash(token)],
    }
    return {key: value for key, value in fields.items() if value}


def _refuse_double_votes(path: Path, entries: list["PrincipalConfig"]) -> None:
    from sendlatch_sidecar.config.loading import load
    from sendlatch_sidecar.identity.double_votes import refuse_double_votes
    from sendlatch_sidecar.policy import Policy

    try:
        loaded = load(path)
        policy = Policy.load(loaded.policy if loaded.sso else None)
    except Invalid:
        return  # A fault elsewhere is no reason to refuse a token, and the sidecar checks this too.
    refuse_double_votes(entries, loaded.sso, policy)


def _named(entries: "Entries", name: str, tenants: list[str]) -> "Entry | None":
    found = [
        one for one in entries.all if one.was.name == name and (not tenants or set(tenants) & set(one.was.tenants))
    ]
    if len(found) > 1:
        # In full, since `token add` would take away a tenant that was left out.
        options = (" ".join(f"--tenant {tenant}" for tenant in one.was.tenants) for one in found)
        raise Invalid(f"{name} is in several tenants. Say which, with `{'` or `'.join(options)}`.")
    return found[0] if found else None
