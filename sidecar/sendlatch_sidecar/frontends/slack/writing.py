"""What a message should say now. It is worked out from the grants alone, so no missed event can leave it wrong."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode

from sendlatch.v1.gate_pb2 import Filter
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.frontends.slack import blocks
from sendlatch_sidecar.frontends.slack.channel import Channel
from sendlatch_sidecar.frontends.slack.failure import Failure
from sendlatch_sidecar.frontends.slack.ledger import Ledger, Post, Stage
from sendlatch_sidecar.gate import Item

T = TypeVar("T")

# Slack's ways of saying that it will not take this content.
_BAD_CONTENT = ("invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long")


class Written(NamedTuple):
    message: blocks.Json
    #: The same without the email's text, for when Slack refuses that, or the message is to be forgotten.
    bare: blocks.Json
    stage: Stage
    version: str
    #: It holds nothing of an email, and nothing more can happen.
    is_final: bool
    #: The grant that has replaced its own.
    edit: str = ""


async def write(post: Post, channel: Channel, ledger: Ledger) -> Written:
    if post.kind == "email":
        if shown := await channel.mirror.show(post.lead):
            bare = blocks.email(shown, without="Its text is not shown here.")
            written = _written(blocks.email(shown), bare, shown.grant, {(shown.edit or shown.grant).state})
            return written._replace(edit=shown.edit.id) if shown.edit else written
    elif lead := (await channel.mirror.grants([post.lead])).get(post.lead):
        return await _several(post, lead, channel, ledger)
    return Written(blocks.unknown(), blocks.unknown(), "ended", "", is_final=True)


async def send(call: Callable[[blocks.Json], Awaitable[T]], message: blocks.Json, bare: blocks.Json) -> T:
    try:
        return await call(message)
    except Failure as failure:
        if failure.code not in _BAD_CONTENT:
            raise
        return await call(bare)


def version_of(grant: Grant) -> str:
    return f"{grant.state} {grant.update_time.ToMicroseconds()} {grant.purged:d}"


async def _several(post: Post, lead: Grant, channel: Channel, ledger: Ledger) -> Written:
    is_campaign = post.kind == "campaign"
    # A burst spans all that its agent did meanwhile, of which a rule may have allowed any amount.
    wanted = (
        Filter(actor=lead.actor, task=lead.task) if is_campaign else Filter(actor=lead.actor, states=[states.PENDING])
    )
    apart = {other.lead for other in ledger.posts.values() if other.kind == "email"}
    counts = await channel.mirror.tally(wanted, post.first, post.last, apart)
    inbox = url = channel.subscription.link("PENDING", [Item(lead.id, "PENDING", lead.actor, "", "")])
    if is_campaign and channel.public_url and not lead.purged:
        url = f"{channel.public_url}/task?{urlencode({'tenant': lead.tenant, 'task': lead.task, 'like': lead.id})}"
    message = blocks.several(lead, counts, url, is_campaign=is_campaign, with_text=not lead.purged)
    bare = blocks.several(lead, counts, inbox, is_campaign=is_campaign, with_text=False)
    return _written(message, bare, lead, set(counts))


def _written(message: blocks.Json, bare: blocks.Json, lead: Grant, among: set[int]) -> Written:
    stage: Stage = "waiting" if states.PENDING in among else "ended" if among.isdisjoint(states.LIVE) else "going"
    return Written(message, bare, stage, version_of(lead), is_final=lead.purged and stage == "ended")
