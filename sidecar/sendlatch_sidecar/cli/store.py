"""`store backup` and `store recover`. They open the store itself, so they run where the sidecar does."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
    from sendlatch_sidecar.store.interface import Store


def _existing(url: str) -> "Store":
    from sendlatch_sidecar.store import open_store

    if url.startswith("sqlite:") and not Path(url.removeprefix("sqlite:")).exists():
        raise Invalid(f"There is no store at {url}.")
    return open_store(url)


def backup(
    file: Annotated[Path, typer.Argument(help="Where to write the copy.")],
    config: ConfigFile = DEFAULT_CONFIG,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Copy a SQLite store while the sidecar runs. The copy recovers itself when first served."""
    from sendlatch_sidecar.store.sqlite import SqliteStore

    with closing(_existing(load_config(config, store=store).store)) as opened:
        if not isinstance(opened, SqliteStore):
            raise Invalid("Back PostgreSQL up with its own tools, and run `sendlatch store recover` after a restore.")
        opened.backup(file)
    say_json({"backup": str(file)}) if as_json else say(f"Wrote {file}.")


def recover(config: ConfigFile = DEFAULT_CONFIG, store: StoreUrl = None, as_json: AsJson = False) -> None:
    """Send live grants back to a reviewer. Run it after a restore or failover, before any sidecar starts."""
    import asyncio

    from sendlatch_sidecar.app import recover_store

    loaded = load_config(config, store=store)
    with closing(_existing(loaded.store)) as opened:
        count = asyncio.run(recover_store(loaded, opened))
    say_json({"recovered": count}) if as_json else say(
        f"{count} live grants are marked as possibly sent, and need a reviewer."
    )
