"""Where grants and their audit events are kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sendlatch.errors import Invalid, missing_extra
from sendlatch_sidecar.store.interface import Store

if TYPE_CHECKING:
    from sendlatch_sidecar.store.sql import Schema

POSTGRES_SCHEMES = ("postgresql", "postgres")


@contextmanager
def needing_postgres() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise missing_extra("postgres", error) from None


def schema_at(url: str) -> "Schema | None":
    """It changes nothing. None for a store of someone's own, or one that cannot be opened."""
    scheme, _, rest = url.partition(":")
    if scheme == "sqlite":
        from sendlatch_sidecar.store import sqlite

        return sqlite.schema_at(Path(rest))
    if scheme in POSTGRES_SCHEMES:
        with needing_postgres():
            from sendlatch_sidecar.store import postgres
        return postgres.schema_at(url)
    return None


def open_store(url: str, upgrade: bool = True, **postgres: bool) -> Store:
    """Opens a store by URL, creating or migrating its schema. The keywords are the configuration's `postgres` table.

    Other schemes come from the entry point group `sendlatch.stores`, whose functions take the URL.
    """
    scheme, _, rest = url.partition(":")
    if scheme == "sqlite":
        from sendlatch_sidecar.store.sqlite import SqliteStore

        return SqliteStore(Path(rest), upgrade)
    if scheme in POSTGRES_SCHEMES:
        with needing_postgres():
            from sendlatch_sidecar.store.postgres import PostgresStore
        return PostgresStore(url, upgrade=upgrade, **postgres)

    from importlib.metadata import entry_points

    for entry in entry_points(group="sendlatch.stores", name=scheme):
        store: Store = entry.load()(url)
        return store
    raise Invalid("store: write sqlite:PATH or postgresql://USER@HOST/DATABASE.")
