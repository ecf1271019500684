"""Tells someone at a terminal what their token cannot do, before they spend time on it."""

import typer

from sendlatch import Client
from sendlatch.errors import NotConfigured
from sendlatch.v1.login_pb2 import GetRightsRequest
from sendlatch_sidecar.core.principal import READERS, Principal, Right, Role
from sendlatch_sidecar.review.rights import limits_in_words


def need_reviewer(client: Client) -> None:
    if who := _caller(client):
        who.require(Role.REVIEWER)


def tell_limits(client: Client) -> None:
    who = _caller(client)
    for line in limits_in_words(who.only_as(*READERS)) if who else ():
        typer.echo(line, err=True)


def _caller(client: Client) -> Principal | None:
    """None from a sidecar that is too old to say, and so has no viewers or limits."""
    try:
        told = client.call(GetRightsRequest())
    except NotConfigured:
        return None
    rights = (Right(Role(one.role), tuple(one.tenants), tuple(one.actors)) for one in told.rights)
    return Principal(told.name, tuple(rights))
