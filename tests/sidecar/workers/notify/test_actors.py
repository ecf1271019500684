"""What an endpoint that is limited to some actors hears of mailboxes."""

import asyncio
from functools import partial

from sendlatch_sidecar.config.notify import Endpoint
from sendlatch_sidecar.gate.pauses import Pause, Pauses
from tests.support.inprocess import asynchronous, bare_gate
from tests.support.mailboxes import mailbox


@asynchronous
async def test_it_hears_only_of_a_mailbox_that_its_actors_may_use_and_not_of_the_cause(tmp_path):
    config = "".join(mailbox(name, "maildir:out", actors=f'["{name}-*"]') for name in ("sales", "support"))
    async with bare_gate(tmp_path, extra=config) as bare:
        pauses = {name: Pause("default", name, "550 Ann Smith", "Look.", 0) for name in ("sales", "support")}
        await Pauses(bare.gate.news.shared).change("default", pauses)

        async def heard(actors):
            told, done = [], asyncio.Event()

            async def deliver(notice):
                told.append((notice.data["mailbox"], "Ann" in notice.data["cause"]))
                return True

            news = bare.gate.news.subscribe("default", Endpoint(format="slack", url="x", actors=actors), "x")
            await news.job.while_held(partial(news.tell_of_pauses, deliver, done.set), done.wait)
            return told

        assert await heard(["support-eu"]) == [("support", False)]
        assert await heard(["*"]) == [("sales", True), ("support", True)]
