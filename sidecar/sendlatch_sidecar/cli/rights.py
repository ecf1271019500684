"""Tells someone at a terminal what their token cannot do, before they spend time on it."""

import typer

from sendlatch import Client
from sendlatch.v1.login_pb2 import GetRightsRequest
from sendlatch_sidecar.core.principal import READERS, Principal, Right, Role
from sendlatch_sidecar.review.rights import limits_in_words


def need_reviewer(client: Client) -> None:
    _caller(client).require(Role.REVIEWER)


def tell_limits(client: Client) -> None:
    for line in limits_in_words(_caller(client).only_as(*READERS)):
        typer.echo(line, err=True)


def _caller(client: Client) -> Principal:
    told = client.call(GetRightsRequest())
    rights = (Right(Role(one.role), tuple(one.tenants), tuple(one.actors)) for one in told.rights)
    return Principal(told.name, tuple(rights))
