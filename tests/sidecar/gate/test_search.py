from contextlib import closing

import pytest

from sendlatch import Attachment
from sendlatch.errors import SendlatchError
from sendlatch.testing import LocalGate
from sendlatch_sidecar.screening import search
from sendlatch_sidecar.store import open_store
from tests.support import email, eventually
from tests.support.clock import Clock, ClockedGate

FOUND = [
    *(
        "quarterly",
        "QUART",
        "q",
        "refund quarterly zoe",
        "1,200",
        "€1,200.50",
        "don\u2019t",
        "onboard-7",
        "prices.xlsx",
    ),
    *("Zoë Müller", "zoe muller", "ZOE\u0308", "strasse", "lodz", "\uff32efund", "ПРИВЕТ", "नमस्ते", "🎉"),
    *('"Müller, Zoë" <zoe.m+tag@client.example>', "zoe.m", "@client.example", "tag@cli", "<parent@thread.example>"),
    *("Ann Lee <ann@other.example>", 'refund "Lee, Ann" <ann@other.example>', "quarterly 李 <ann@other.example>"),
    *("jo@BÜCHER.example", "@xn--bcher-kva.example", "mailto:ann@other.example", "al@müll.example"),
    *("見積", "積もり", "書", "請求書", "ﾒｰﾙ", "견적", "ครับ", "bold", "unseen", "splitword", "dingo.example", "!?"),
    *('refund" *', "(refund)", "-refund", "refund:*", "^refund & !zoe", "'refund\\"),
]
MISSED = [
    *("efund", "refund nonesuch", "refund OR nonesuch", "NEAR(refund)", "zoe.m@other.example", "example.client"),
    *("nonesuch Ann <ann@other.example>", "X-99 <ann@other.example>", "Zoë <zoe@nowhere.example>"),
    *("積見", "font", "%", "__", "r%d", "🎈", " ".join(chr(0x4E00 + n) for n in range(128)), "\ufdfa" * 170),
]


def found(client, text, **filters):
    return [grant.id for grant in client.list(search=text, **filters)]


def wait_until_indexed(url):
    with closing(open_store(url)) as store:
        eventually(lambda: not store.word_index.backlog())


def test_an_email_is_found_by_the_same_words_at_once_and_after_it_is_indexed(store_url):
    action = email(
        to='"Müller, Zoë" <zoe.m+tag@client.example>',
        cc=["ann@other.example", "jo@bücher.example"],
        subject="Quarterly 見積もりの件 🎉!?",
        text="A refund of €1,200.50. Don't go to Hohe Straße, Łódź. привет नमस्ते ご請求書をメールで 새견적서 สวัสดีครับ",
        html='<p style="font: 1em serif"><b>Bo</b>ld split\u200bword</p><p hidden>unseen</p>'
        '<a href="https://dingo.example/x">go</a> al@müll.example',
        attachments=Attachment(filename="2027_prices.xlsx", content=b"x"),
        in_reply_to="<parent@thread.example>",
        task="onboard-7",
    )
    with LocalGate(store=store_url) as gate:
        gate.agent.request(email(subject="Other", text="Nothing"))
        grant = gate.agent.request(action)
        own = [grant.id, grant.id[:23], grant.fingerprint, grant.fingerprint[:9], grant.message_id]
        for _ in range(2):
            assert [text for text in FOUND + own if found(gate.reviewer, text) != [grant.id]] == []
            assert [text for text in MISSED if found(gate.reviewer, text)] == []
            wait_until_indexed(store_url)


def test_a_search_finds_nothing_outside_the_callers_reach(store_url):
    with LocalGate(store=store_url) as gate:
        other = gate.client(gate.add_token("other", "agent"))
        mine, theirs = (client.request(email(text="Walrus")) for client in (gate.agent, other))
        for _ in range(2):
            assert (found(gate.agent, "walrus"), found(other, "walrus")) == ([mine.id], [theirs.id])
            assert found(other, mine.id) == found(other, "walrus", actor="agent") == []
            assert found(gate.reviewer, "walrus") == [theirs.id, mine.id]
            wait_until_indexed(store_url)


def test_a_store_whose_own_class_has_no_word_index_is_searched_by_its_fields(monkeypatch):
    monkeypatch.delattr(Clock, "word_index")
    with ClockedGate() as gate:
        grant = gate.agent.request(email(subject="Quarterly report", text="Walrus"))
        assert (found(gate.reviewer, "TERLY rep"), found(gate.reviewer, "walrus")) == ([grant.id], [])
        assert gate.clock._read("SELECT * FROM words") == []


def test_an_older_email_that_cannot_be_read_does_not_hold_up_the_rest(monkeypatch, tmp_path):
    url = f"sqlite:{tmp_path}/store.db"
    with monkeypatch.context() as patch:
        patch.delattr(Clock, "word_index")
        with ClockedGate(url) as gate:
            whole, damaged = (gate.agent.request(email(text=f"Walrus {number}")) for number in range(2))
            with gate.clock.store.transaction(()) as txn:
                txn.db.run("UPDATE contents SET content = x'ff' WHERE grant_id = ?", (damaged.id,))
    with LocalGate(store=url) as gate:
        assert eventually(lambda: found(gate.reviewer, "walrus")) == [whole.id]
        assert found(gate.reviewer, damaged.id) == [damaged.id]
        eventually(lambda: "email not indexed" in gate.log)


def test_a_long_emails_words_are_bounded_and_its_fields_come_first():
    words = search.words("Subject", " ".join(f"word{number}" for number in range(200_000)))
    assert len(words) == search.MAX_CHARACTERS and words.startswith(" subject word0 ")
    assert search.words("", "again and " * 50_000 + "last") == " again and last"


def test_indexed_words_count_towards_what_an_agent_may_store():
    with LocalGate(config='[limits]\nstored_bytes_per_hour = "40KB"') as gate:
        gate.agent.request(email(text="word1000 " * 800))
        with pytest.raises(SendlatchError, match="stored_bytes_per_hour"):
            gate.agent.request(email(text=" ".join(f"word{number}" for number in range(1000, 1800))))
