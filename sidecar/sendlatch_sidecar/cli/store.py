"""`store`. These commands open the store itself, so they run where the sidecar does."""

import os
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from sendlatch.errors import Invalid
from sendlatch_sidecar.cli.options import (
    DEFAULT_CONFIG,
    AsJson,
    ConfigFile,
    StoreUrl,
    load_config,
    say,
    say_json,
)
from sendlatch_sidecar.cli.progress import progress
from sendlatch_sidecar.core.plurals import plural

if TYPE_CHECKING:
    from sendlatch_sidecar.config.schema import Config
    from sendlatch_sidecar.store.interface import Store
    from sendlatch_sidecar.workers.recovery import Recovery

T = TypeVar("T")


def _file_of(config: "Config") -> Path | None:
    if not config.store.startswith("sqlite:"):
        return None
    if not (path := Path(config.store.removeprefix("sqlite:"))).exists():
        raise Invalid(f"There is no store at {config.store}.")
    return path


def open_existing(config: "Config", upgrade: bool = True) -> "Store":
    from sendlatch_sidecar import logs
    from sendlatch_sidecar.store import open_store, schema_at
    from sendlatch_sidecar.store.sql import Schema

    logs.keep_off_standard_output()
    _file_of(config)  # Raises if it is missing, where opening would make a new one.
    if upgrade and schema_at(config.store) is Schema.OLDER_AND_SERVED:
        raise Invalid("An older release is serving this store, and this command would stop it. Upgrade it first.")
    return open_store(config.store, upgrade, **config.postgres.model_dump())


def backup(
    file: Annotated[Path, typer.Argument(help="Where to write the copy.")],
    config: ConfigFile = DEFAULT_CONFIG,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Copy a SQLite store while the sidecar runs. The copy recovers itself when first served."""
    from sendlatch_sidecar.store.sqlite import SqliteStore

    if not (path := _file_of(load_config(config, store=store))):
        raise Invalid("Back PostgreSQL up with its own tools.")
    with closing(SqliteStore(path, upgrade=False)) as opened:
        opened.backup(file)
    return say_json({"backup": str(file)}) if as_json else say(f"Wrote {file}.")


def copy(
    url: Annotated[str, typer.Argument(help="postgresql://USER@HOST/DATABASE. It must be empty.")],
    config: ConfigFile = DEFAULT_CONFIG,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Move a stopped SQLite store to PostgreSQL. The old one can then no longer be served."""
    from sendlatch_sidecar.app import tenants_of
    from sendlatch_sidecar.store import POSTGRES_SCHEMES, needing_postgres
    from sendlatch_sidecar.workers.heads_file import HeadsFile

    loaded = load_config(config, store=store)
    if not url.startswith(tuple(f"{scheme}://" for scheme in POSTGRES_SCHEMES)):
        raise Invalid("Give the new store as postgresql://USER@HOST/DATABASE.")
    if not (path := _file_of(loaded)):
        raise Invalid(
            "Only a SQLite store can be copied, and the configuration names another. Give --store sqlite:PATH."
        )
    with needing_postgres():
        from sendlatch_sidecar.store.moving import move

    def recover_if_restored() -> None:
        _operate(loaded, lambda recovery: recovery.start())

    with progress() as show:
        moved = move(path, url, recover_if_restored, show, loaded.postgres.durable_without_fsync)
    if heads := HeadsFile.beside(loaded.store):
        heads.mark_moved(tenants_of(loaded))
    if as_json:
        return say_json({"store": moved.url, "rows": moved.rows})
    if moved.rows:
        say(f"Copied and verified {plural(moved.rows['grants'], 'grant')} and {plural(moved.rows['events'], 'event')}.")
    else:
        say("An earlier run copied and verified the store, and the move is now complete.")
    where = "--store" if store else "SENDLATCH_STORE" if os.environ.get("SENDLATCH_STORE") else config
    say(f'Change this in {where}, and start the sidecar:\n\n  store = "{moved.url}"\n')
    if moved.had_secrets:
        say("That leaves out the password. Add it, or give it in PGPASSWORD or ~/.pgpass.")
    return say(
        f"{path} can no longer be served. It still holds every email, so delete it once the new store is in use."
    )


def recover(config: ConfigFile = DEFAULT_CONFIG, store: StoreUrl = None, as_json: AsJson = False) -> None:
    """Send live grants back to a reviewer. Run it after restoring a snapshot, before any sidecar starts."""
    count = _operate(load_config(config, store=store), lambda recovery: recovery.start(forced=True))
    if as_json:
        return say_json({"recovered": count})
    return say(
        f"{_recovered(count)} New requests will need a reviewer too, for times.after_restore "
        "or until you run `sendlatch store end-recovery`."
    )


def _recovered(count: int) -> str:
    return (
        f"Marked {plural(count, 'live grant')} as possibly sent, for a reviewer to decide. "
        "Whoever joined the suppression list in the lost commits is no longer on it: import them again."
    )


def end_recovery(config: ConfigFile = DEFAULT_CONFIG, store: StoreUrl = None, as_json: AsJson = False) -> None:
    """Say that no agent will repeat a request that a restore has lost, so that allow rules apply again."""

    async def end(recovery: "Recovery") -> tuple[int | None, bool]:
        marked = await recovery.start()
        return marked if recovery.begun else None, await recovery.end()

    count, ended = _operate(load_config(config, store=store), end)
    if as_json:
        return say_json({"ended": ended, "recovered": count})
    if count is not None:
        say(f"The store may have lost commits, so it was recovered first. {_recovered(count)}")
    return say("New requests are taken as new again." if ended else "No recovery was under way, so nothing changed.")


def _operate(config: "Config", job: "Callable[[Recovery], Awaitable[T]]") -> T:
    import asyncio

    from sendlatch_sidecar.app import operating

    async def run() -> T:
        with closing(open_existing(config)) as opened:
            async with operating(config, opened) as (_, recovery):
                return await job(recovery)

    return asyncio.run(run())
