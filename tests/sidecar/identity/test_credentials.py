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
        sessions, old, new = bare.gate.sessions, bare.reviewer, Token(new_token())
        give_reviewer(bare, old, new)
        ending = [await sessions.start(old), await sessions.start(await link_for(bare, old))]
        unused, staying = await link_for(bare, old), await sessions.start(new)
        proof = (await sessions.resume(ending[1])).proof
        give_reviewer(bare, new)
        for step in (*map(sessions.resume, ending), sessions.start(unused), bare.gate.list(proof, pb.ListRequest())):
            with pytest.raises(Unauthenticated):
                await step
        assert (await sessions.resume(staying)).principal.name == "reviewer"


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
        sessions, link = bare.gate.sessions, await link_for(bare, bare.reviewer)
        raced = await asyncio.gather(sessions.start(link), sessions.start(link), return_exceptions=True)
        assert {type(result) for result in raced} == {str, Unauthenticated}
        with pytest.raises(Forbidden):
            await sessions.start(bare.agent)


@asynchronous
async def test_a_proof_is_no_token(tmp_path):
    async with bare_gate(tmp_path) as bare:
        sessions = bare.gate.sessions
        proof = (await sessions.resume(await sessions.start(bare.reviewer))).proof
        with pytest.raises(Unauthenticated):
            await bare.gate.list(Token(proof.reference), pb.ListRequest())
