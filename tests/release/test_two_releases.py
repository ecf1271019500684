"""The release's own sidecar, taken from this repository's history, beside today's."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from sendlatch.errors import SendlatchError, Unavailable
from sendlatch.testing import LocalGate
from tests.bench.servers import Missing, released_source
from tests.support import approved, cli, email, eventually, need

pytestmark = [pytest.mark.slow, pytest.mark.unforked]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    try:
        return released_source(tmp_path_factory.mktemp("release"))
    except Missing as missing:
        return need(None, missing)


def test_a_running_sidecar_of_the_release_decides_nothing_once_the_store_is_migrated(release, store_url):
    with LocalGate(store=store_url, env=release) as old:
        ready, sending, waiting = approved(old), approved(old), old.agent.request(email())
        claim = old.adapter.consume(sending.id, sending.fingerprint)
        assert "older release" in cli("store", "recover", "--config", old.config, "--store", store_url, status=1)
        assert old.reviewer.get(ready.id).state.name == "APPROVED"

        with LocalGate(store=store_url) as new:
            agent, adapter, reviewer = (old.client(old.tokens[role], timeout=0.3) for role in old.tokens)
            for call in (
                lambda: agent.request(email()),
                lambda: adapter.consume(ready.id, ready.fingerprint),
                lambda: reviewer.approve(waiting.id, waiting.fingerprint),
                lambda: reviewer.get(ready.id),
            ):
                with pytest.raises(Unavailable):
                    call()
            health = [*old.command, "health", "--ready", "--target", old.target]
            eventually(lambda: b"NOT_SERVING" in subprocess.run(health, capture_output=True).stderr)
            assert new.adapter.report(claim, "accepted").state.name == "SENT"
            assert new.adapter.consume(ready.id, ready.fingerprint).action == ready.action
            old.stop()
            with pytest.raises(SendlatchError, match="newer sendlatch"):
                old.start()


def test_the_releases_store_is_moved_only_when_stopped_and_the_release_then_says_where_it_went(release, postgres):
    url = postgres.new_database()
    with LocalGate(env=release) as old:
        assert "Stop it first" in cli("store", "copy", url, "--config", old.config, status=1)
        cli("store", "backup", old.folder / "backup.db", "--config", old.config)
        with closing(sqlite3.connect(old.folder / "backup.db")) as backup:
            assert backup.execute("PRAGMA user_version").fetchall() == [(1,)]
        approved(old)
        old.stop()
        cli("store", "copy", url, "--config", old.config)
        with pytest.raises(SendlatchError, match=f"has moved to {url}"):
            old.start()


def test_asking_what_erase_would_do_leaves_the_store_to_the_release(release, store_url):
    with LocalGate(store=store_url, env=release) as old:
        grant = approved(old, email(to="zoe@x.example"))
        ask = ("erase", "zoe@x.example", "--config", old.config, "--store", store_url)
        assert grant.id in cli(*ask) and "older release" in cli(*ask, "--yes", status=1)
        old.stop()
        assert "also upgrades the store" in cli(*ask)
        old.start()
        assert old.reviewer.get(grant.id).state.name == "APPROVED"
