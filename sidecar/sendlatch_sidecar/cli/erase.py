"""`erase`. It opens the store itself, so it runs where the sidecar does."""

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from sendlatch.errors import Invalid, SendlatchError, Unavailable, quoted
from sendlatch_sidecar.cli.options import (
    DEFAULT_CONFIG,
    AsJson,
    ConfigFile,
    StoreUrl,
    TenantName,
    load_config,
    say,
    say_json,
)
from sendlatch_sidecar.cli.progress import progress
from sendlatch_sidecar.cli.store import open_existing
from sendlatch_sidecar.core.plurals import plural

if TYPE_CHECKING:
    from sendlatch_sidecar.workers.erasure import Outcome

_MAX_LISTED = 10


def erase(
    address: Annotated[str, typer.Argument(help="The person's email address.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do it. Without this, it only says what it would do.")] = False,
    sent: Annotated[bool, typer.Option("--sent", help="Also erase the emails that this address sent.")] = False,
    mentions: Annotated[bool, typer.Option("--mentions", help="Also erase those that only mention it.")] = False,
    tenant: TenantName = "",
    config: ConfigFile = DEFAULT_CONFIG,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Erase one person's emails from the store for good, and suppress their address. A sidecar may be serving."""
    import asyncio

    from sendlatch_sidecar.app import operating, tenants_of
    from sendlatch_sidecar.screening.people import Part, Person
    from sendlatch_sidecar.store import schema_at
    from sendlatch_sidecar.store.sql import Schema
    from sendlatch_sidecar.workers.erasure import Eraser, dry_run

    person, loaded = Person(_one_address(address)), load_config(config, store=store)
    if (schema := schema_at(loaded.store)) is Schema.MISSING:
        raise Invalid("No sidecar has used that store, so it has nothing to erase. Is it the one that you serve?")
    parts = {Part.PARTY: True, Part.VERSION: True, Part.SENDER: sent, Part.MENTIONED: mentions}
    wanted = {part for part, is_wanted in parts.items() if is_wanted}

    with closing(open_existing(loaded, upgrade=yes)) as opened, progress() as show:
        known = sorted({*tenants_of(loaded), *opened.heads()})
        if tenant and tenant not in known:
            raise Invalid(f"There is no tenant {quoted(tenant)}. There are: {', '.join(known)}.")
        tenants = [tenant] if tenant else known

        async def erasing() -> tuple["Outcome", bool]:
            async with operating(loaded, opened, provisional=True) as (engine, recovery):
                await recovery.start()
                return await Eraser(engine, person, wanted, show).run(tenants), bool(recovery.begun)

        try:
            outcome, recovered = (
                asyncio.run(erasing()) if yes else (dry_run(opened, tenants, person, wanted, show), False)
            )
        except Unavailable as fault:
            raise Unavailable(f"The erasure is not complete. {fault}") from None
    if as_json:
        found = {name: sorted(value) if isinstance(value, set) else value for name, value in asdict(outcome).items()}
        say_json({"done": yes, "tenants": tenants, "recovered": recovered, **found})
    else:
        if recovered:
            say("The store is a copy or may have lost commits, so it was recovered first, as it will be when served.")
        _say_outcome(outcome, yes, tenants)
        _say_what_remains(outcome, loaded.store.partition(":")[0])
        if not yes:
            say("\nNothing was erased. Add --yes to do it. That cannot be undone.")
            if schema in (Schema.OLDER, Schema.OLDER_AND_SERVED):
                say("It also upgrades the store, which the older release that made it can then no longer serve.")
    if yes and outcome.damaged:
        raise SendlatchError(f"{plural(len(outcome.damaged), 'damaged grant')} with this address could not be erased.")


def _one_address(typed: str) -> str:
    from sendlatch_sidecar.screening.listing import entry_of

    # Asked first, since the list's own refusals suggest a domain.
    if "@" not in typed or "@" not in (listed := entry_of(typed)):
        raise Invalid(f"{quoted(typed)} is not one person's address. Write name@example.com.")
    return listed


def _say_grants(sentence: str, ids: Collection[str]) -> None:
    if ids:
        say(sentence.format(plural(len(ids), "grant")))
        for grant_id in sorted(ids)[:_MAX_LISTED]:
            say(f"  {grant_id}")
    if len(ids) > _MAX_LISTED:
        say(f"  and {len(ids) - _MAX_LISTED:,} more, which --json lists")


def _say_outcome(outcome: "Outcome", done: bool, tenants: Sequence[str]) -> None:
    revoke, erase, keep, suppress = (
        ("Revoked", "Erased", "Kept", "Suppressed")
        if done
        else ("Would revoke", "Would erase", "Would keep", "Would suppress")
    )
    _say_grants(f"{revoke} {{}}:", outcome.revoked)
    _say_grants(
        "Too late for {}, already handed over, which may arrive but will not be sent again:", outcome.may_arrive
    )
    _say_grants(f"{erase} the email and context of {{}}:", outcome.erased)
    if not outcome.erased:
        say("There is no email to erase.")
    _say_grants(f"{keep} {{}} from this address to others. Add --sent to erase those too:", outcome.kept_as_sender)
    _say_grants(
        f"{keep} {{}} to others with a mention of it. Add --mentions to erase those too:", outcome.kept_as_mentioned
    )
    _say_grants("Cannot read or erase {}, damaged and holding this address:", outcome.damaged)
    say(f"{suppress} the address, as a digest, for {', '.join(tenants)}. `sendlatch suppress remove` lifts that.")


def _say_what_remains(outcome: "Outcome", scheme: str) -> None:
    from sendlatch_sidecar.store import POSTGRES_SCHEMES

    say("\nWhat may still hold this person:")
    if outcome.events:
        say(f"- {plural(outcome.events, 'older audit event')} with the address. The signed chain cannot be changed.")
    say("- Other words about them in events: a task's name, a reviewer's reason, a mail server's reply.")
    if outcome.unrewritten:
        say("- The free space of tables that were too large, too busy or not this role's to rewrite.")
        say(f"  In a quiet moment, run as the database's owner: VACUUM FULL ANALYZE {', '.join(outcome.unrewritten)}")
    if scheme in POSTGRES_SCHEMES:
        say("- PostgreSQL's write-ahead log until it is recycled, with its archives, and its planner's statistics.")
        say("- The SQLite file that `store copy` left, if the store was moved here.")
    elif scheme != "sqlite":
        say("- This store's own files, and its copy of each task's name.")
    if outcome.entries_kept:
        say("- The keys of their requests, and suppressions of their +tags, which this store cannot list.")
    say("- Backups and snapshots, audit exports and receipts, logs of 0.1.0, and the disk's free space.")
    say("- Maildirs and mailboxes, notifications that were sent, and whatever the agents keep.")
