"""A pool lends each connection to one thread, and never gets back one whose state is in doubt."""

import sqlite3
from contextlib import closing

import pytest

from sendlatch.errors import Unavailable
from sendlatch_sidecar.store import connections, open_store


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "_WAIT_SECONDS", 0.05)
    with closing(open_store(f"sqlite:{tmp_path}/store.db")) as opened:
        yield opened


def test_a_second_connection_is_made_only_while_the_first_is_out(store):
    with store.reading() as first:
        pass
    with store.reading() as again, store.reading() as second:
        assert again is first is not second
        with pytest.raises(Unavailable, match="not answering"), store.reading():
            pass


@pytest.mark.parametrize(("error", "raised"), [(sqlite3.OperationalError, Unavailable), (KeyError, KeyError)])
def test_a_connection_that_met_an_error_is_replaced(store, error, raised):
    with pytest.raises(raised), store.writing() as first:
        raise error("broken")
    with store.writing() as second:
        assert second.is_open and not first.is_open


def test_one_read_fails_when_every_connection_has_been_lost(store):
    with store.reading() as first, store.reading() as second:
        first.raw.close()
        second.raw.close()
    with pytest.raises(Unavailable):
        store.heads()
    assert store.heads() == {}


def test_failing_to_connect_does_not_use_up_the_pool(store, monkeypatch):
    def refuse():
        raise sqlite3.OperationalError("no way in\nsecond line")

    with monkeypatch.context() as broken:
        broken.setattr(store, "connect", refuse)
        for _ in range(3):
            with pytest.raises(Unavailable, match=r"\(no way in\)"):
                store.heads()
    assert store.heads() == {}
