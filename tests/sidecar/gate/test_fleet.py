"""Several sidecars on one store."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from sendlatch import State
from sendlatch.testing import LocalGate
from sendlatch_sidecar.store import open_store
from tests.support import approved, email, eventually


def wakes_a_waiter_and_a_mailer(url, smtp):
    elsewhere = '[tenants.default.mail]\nsenders = ["*@acme.example"]'
    with (
        LocalGate(store=url, config=elsewhere) as edge,
        LocalGate(store=url, mail=smtp.url) as central,
        ThreadPoolExecutor() as pool,
    ):
        for send, then in ((False, State.APPROVED), (True, State.SENT)):
            grant = edge.agent.request(email(), send=send)
            waiting = pool.submit(edge.agent.wait, grant.id)
            time.sleep(0.5)
            (edge if send else central).reviewer.approve(grant.id, grant.fingerprint)
            assert waiting.result(20).state is then
        assert len(smtp.received) == 1


def test_an_approval_on_one_sidecar_wakes_a_waiter_and_a_mailer_on_another(store_url, smtp):
    wakes_a_waiter_and_a_mailer(store_url, smtp)


def test_and_so_it_does_behind_pgbouncer(postgres, smtp):
    with postgres.pooled(postgres.new_database()) as url:
        wakes_a_waiter_and_a_mailer(url, smtp)


def test_two_mailers_send_each_email_once(store_url, smtp):
    with LocalGate(store=store_url, mail=smtp.url) as one, LocalGate(store=store_url, mail=smtp.url):
        grants = [approved(one, send=True) for _ in range(30)]
        eventually(lambda: len(one.agent.list(states=["sent"])) == 30)
    assert sorted(mail.message["Message-ID"] for mail in smtp.received) == sorted(g.message_id for g in grants)


def test_a_sidecar_uses_few_connections_and_outlives_their_loss(postgres):
    url = postgres.new_database()
    with LocalGate(store=url) as gate, ThreadPoolExecutor(16) as pool:
        grant = gate.agent.request(email())
        waiting = pool.submit(gate.agent.wait, grant.id)
        list(pool.map(lambda _: approved(gate), range(100)))
        assert (
            postgres.sql(f"SELECT count(*) FROM pg_stat_activity WHERE datname = '{url.rpartition('/')[2]}'")[0][0] <= 4
        )
        postgres.cut_connections()
        gate.reviewer.approve(grant.id, grant.fingerprint)
        assert waiting.result(20).state is State.APPROVED
        gate.stop(signal.SIGKILL)


def test_a_stalled_holder_of_the_lock_is_timed_out(postgres):
    url = postgres.new_database()
    with LocalGate(store=url) as gate, closing(open_store(url)) as stalled:
        holding = stalled.transaction(["default"])
        holding.__enter__()
        assert gate.agent.request(email()).state is State.PENDING
