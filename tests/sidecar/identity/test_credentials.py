"""What a credential has started ends with that credential, and not with its principal's other ones."""

import asyncio

import pytest

from sendlatch.errors import Forbidden, Unauthenticated
from sendlatch.v1 import gate_pb2 as pb
from sendlatch.v1.login_pb2 import CreateLoginLinkRequest
from sendlatch_sidecar.identity.credentials import LoginLink, Token
from sendlatch_sidecar.identity.tokens import new_token, token_hash
from tests.support import email
from tests.support.inprocess import asynchronous, bare_gate


class Stream:
    def __init__(self):
        self.written = asyncio.Queue()
        self.write = self.written.put

    async def read(self):
        return pb.WatchRequest().SerializeToString()


def give_reviewer(bare, *tokens):
    """Makes these the reviewer's tokens, in the file that has one for each role."""
    hashes = '", "'.join(token_hash(token.secret) for token in tokens)
    bare.config.write_text(bare.first_config.replace(token_hash(bare.reviewer.secret), hashes))
    bare.reload()


async def link_for(bare, token):
    made = await bare.gate.create_login_link(token, CreateLoginLinkRequest())
    return LoginLink(made.url.rpartition("/")[2])


@asynchronous
async def test_sessions_and_links_end_with_their_own_token(tmp_path):
    async with bare_gate(tmp_path) as bare:
        gate, old, new = bare.gate, bare.reviewer, Token(new_token())
        give_reviewer(bare, old, new)
        ending = [await gate.sign_in(old), await gate.sign_in(await link_for(bare, old))]
        unused, staying = await link_for(bare, old), await gate.sign_in(new)
        proof = (await gate.signed_in(ending[1])).proof
        give_reviewer(bare, new)
        for step in (*map(gate.signed_in, ending), gate.sign_in(unused), bare.gate.list(proof, pb.ListRequest())):
            with pytest.raises(Unauthenticated):
                await step
        assert (await gate.signed_in(staying)).principal.name == "reviewer"


@asynchronous
async def test_a_watch_ends_with_its_own_token_and_is_told_nothing_more(tmp_path):
    async with bare_gate(tmp_path) as bare:
        tokens, streams = [bare.reviewer, Token(new_token())], [Stream(), Stream()]
        give_reviewer(bare, *tokens)
        ending, staying = (asyncio.create_task(bare.gate.watch(*one, "")) for one in zip(tokens, streams, strict=True))
        for stream in streams:
            assert pb.WatchResponse.FromString(await stream.written.get()).cursor
        give_reviewer(bare, tokens[1])
        made = await bare.gate.request(bare.agent, pb.RequestRequest(action=email()))
        with pytest.raises(Unauthenticated):
            await ending
        assert streams[0].written.empty()
        assert pb.WatchResponse.FromString(await streams[1].written.get()).grants[0].id == made.grant.id
        staying.cancel()


@asynchronous
async def test_a_link_starts_one_session_and_only_a_reviewer_has_one(tmp_path):
    async with bare_gate(tmp_path) as bare:
        gate, link = bare.gate, await link_for(bare, bare.reviewer)
        raced = await asyncio.gather(gate.sign_in(link), gate.sign_in(link), return_exceptions=True)
        assert {type(result) for result in raced} == {str, Unauthenticated}
        with pytest.raises(Forbidden):
            await gate.sign_in(bare.agent)


@asynchronous
async def test_a_link_takes_the_same_attempt_twice_at_once_and_no_other(tmp_path):
    async with bare_gate(tmp_path) as bare:
        gate, link = bare.gate, await link_for(bare, bare.reviewer)
        tap = LoginLink(link.secret, "mine")
        await asyncio.gather(gate.sign_in(tap), gate.sign_in(tap))
        await gate.signed_in(await gate.sign_in(tap))
        for other in (link, LoginLink(link.secret, "theirs")):
            with pytest.raises(Unauthenticated):
                await gate.sign_in(other)


@asynchronous
async def test_a_proof_is_no_token(tmp_path):
    async with bare_gate(tmp_path) as bare:
        gate = bare.gate
        proof = (await gate.signed_in(await gate.sign_in(bare.reviewer))).proof
        with pytest.raises(Unauthenticated):
            await bare.gate.list(Token(proof.reference), pb.ListRequest())
