"""`store`. These commands open the store itself, so they run where the sidecar does."""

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

if TYPE_CHECKING:
    from sendlatch_sidecar.config.schema import Config
    from sendlatch_sidecar.store.interface import Store
    from sendlatch_sidecar.workers.recovery import Recovery

T = TypeVar("T")


def _existing(config: "Config") -> "Store":
    from sendlatch_sidecar.store import open_store

    url = config.store
    if url.startswith("sqlite:") and not Path(url.removeprefix("sqlite:")).exists():
        raise Invalid(f"There is no store at {url}.")
    return open_store(url, **config.postgres.model_dump())


def backup(
    file: Annotated[Path, typer.Argument(help="Where to write the copy.")],
    config: ConfigFile = DEFAULT_CONFIG,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Copy a SQLite store while the sidecar runs. The copy recovers itself when first served."""
    from sendlatch_sidecar.store.sqlite import SqliteStore

    with closing(_existing(load_config(config, store=store))) as opened:
        if not isinstance(opened, SqliteStore):
            raise Invalid("Back PostgreSQL up with its own tools.")
        opened.backup(file)
    say_json({"backup": str(file)}) if as_json else say(f"Wrote {file}.")


def recover(config: ConfigFile = DEFAULT_CONFIG, store: StoreUrl = None, as_json: AsJson = False) -> None:
    """Send live grants back to a reviewer. Run it after restoring a snapshot, before any sidecar starts."""
    count = _operate(load_config(config, store=store), lambda recovery: recovery.start(forced=True))
    if as_json:
        return say_json({"recovered": count})
    return say(
        f"{count} live grants are marked as possibly sent, and need a reviewer. So will new requests, "
        "for times.after_restore or until you run `sendlatch store end-recovery`."
    )


def end_recovery(config: ConfigFile = DEFAULT_CONFIG, store: StoreUrl = None, as_json: AsJson = False) -> None:
    """Say that no agent will repeat a request that a restore has lost, so that allow rules apply again."""
    ended = _operate(load_config(config, store=store), lambda recovery: recovery.end())
    if as_json:
        return say_json({"ended": ended})
    return say("New requests are taken as new again." if ended else "No recovery was under way, so nothing changed.")


def _operate(config: "Config", job: "Callable[[Recovery], Awaitable[T]]") -> T:
    import asyncio

    from sendlatch_sidecar.app import operating

    async def run() -> T:
        with closing(_existing(config)) as opened:
            async with operating(config, opened) as recovery:
                return await job(recovery)

    return asyncio.run(run())
