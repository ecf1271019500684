"""Which drafts are reviewed together."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from sendlatch.v1.gate_pb2 import Filter
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states

T = TypeVar("T")

#: The most drafts that one decision covers.
MAX_DRAFTS = 1000


class Campaign(NamedTuple):
    """The pending drafts of one task."""

    tenant: str
    task: str

    def drafts(self) -> Filter:
        return Filter(tenant=self.tenant, task=self.task, states=[states.PENDING])


def campaign_of(grant: Grant) -> Campaign | None:
    return Campaign(grant.tenant, grant.task) if grant.task and grant.state == states.PENDING else None


def grouped(items: Iterable[T], grant_of: Callable[[T], Grant]) -> list[list[T]]:
    """What to review at a time: a campaign's drafts where its first stands, and each other grant alone."""
    groups: dict[Campaign | str, list[T]] = {}
    for item in items:
        grant = grant_of(item)
        groups.setdefault(campaign_of(grant) or grant.id, []).append(item)
    return [group[at : at + MAX_DRAFTS] for group in groups.values() for at in range(0, len(group), MAX_DRAFTS)]
