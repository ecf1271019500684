"""Both stores pass the suite, and stores that are broken on purpose do not."""

import copy
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from sendlatch_sidecar.store import conformance, open_store
from sendlatch_sidecar.store.interface import Head
from tests.support.clock import Wrapped


class TestEachStore(conformance.StoreConformance):
    @pytest.fixture
    def connect(self, store_url):
        return lambda: open_store(store_url)


class TestBehindPgBouncer(conformance.StoreConformance):
    @pytest.fixture
    def connect(self, postgres):
        with postgres.pooled(postgres.new_database()) as url:
            yield lambda: open_store(url)


class NoLock(Wrapped):
    @contextmanager
    def transaction(self, tenants):
        saved, heads = [], self.store.heads()
        yield SimpleNamespace(now=self.now(), heads={t: heads.get(t, Head()) for t in tenants}, save=saved.append)
        with self.store.transaction(tenants) as txn:
            for writes in saved:
                txn.save(writes)


def tampering(change):
    class Tampering(Wrapped):
        @contextmanager
        def transaction(self, tenants):
            with self.store.transaction(tenants) as txn:
                broken = copy.copy(txn)
                broken.save = lambda writes: txn.save(change(writes))
                yield broken

    return Tampering


class EarlyClock(Wrapped):
    @contextmanager
    def transaction(self, tenants):
        now = self.now()
        with self.store.transaction(tenants) as txn:
            txn.now = now
            yield txn


BROKEN = {
    "no lock": (NoLock, "test_transactions_on_a_tenant_take_turns_even_when_it_is_new"),
    "loses a write": (tampering(lambda writes: replace(writes, entries={})), "test_a_commit_keeps_every_write"),
    "skips an event": (
        tampering(lambda writes: replace(writes, events=writes.events[1:])),
        "test_a_commit_keeps_every_write",
    ),
    "reads the clock early": (EarlyClock, "test_the_clock_is_read_after_the_lock_is_held"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_the_suite_rejects_a_broken_store(tmp_path, fault):
    kind, check = BROKEN[fault]

    def connect():
        return kind(open_store(f"sqlite:{tmp_path}/store.db"))

    with closing(connect()) as store, pytest.raises(AssertionError):
        getattr(conformance.StoreConformance(), check)(store, connect)


def test_many_sidecars_may_create_one_store_at_once(store_url):
    start, opened = threading.Barrier(6), []

    def start_up():
        start.wait()
        with closing(open_store(store_url)) as store:
            opened.append(store.heads())

    threads = [threading.Thread(target=start_up) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert opened == [{}] * 6
