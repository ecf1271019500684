"""Sending again what certainly failed."""

from typing import Annotated

import typer

from sendlatch import Client, Grant, Resolution, SendlatchError, State
from sendlatch.errors import Forbidden, Invalid, LimitExceeded, NotConfigured, Stale
from sendlatch.v1 import grant_pb2
from sendlatch_sidecar.cli.ids import whole_id
from sendlatch_sidecar.cli.options import Actor, AsJson, TenantName, connect, say, say_json

_SINGLY = "It has a Danger flag. Read it with `sendlatch show`, and to send it again, retry it by its id."


def retry(
    grant_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[GRANT]...", help="Or name a task, actor or tenant.")
    ] = None,
    task: Annotated[str, typer.Option(help="Only this task's.")] = "",
    actor: Actor = "",
    tenant: TenantName = "",
    yes: Annotated[bool, typer.Option("--yes", help="Do not list them and ask first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Approve afresh emails that certainly failed, under today's policy and quorum. Exits 1 if any is refused."""
    from sendlatch_sidecar.cli import display, rights
    from sendlatch_sidecar.cli.prompts import agree_or_abort
    from sendlatch_sidecar.core.states import PENDING
    from sendlatch_sidecar.review.delivery import certainly_failed, retried_singly, sort_retries

    if bool(grant_ids) == bool(task or actor or tenant):
        raise Invalid("Name either grants, or a --task, --actor or --tenant.")
    if as_json and not (grant_ids or yes):
        raise Invalid("With --json, name the grants or add --yes.")
    left_out: dict[str, str] = {}
    with connect() as client:
        rights.need_reviewer(client)
        if grant_ids:
            named = dict.fromkeys(whole_id(client, grant_id) for grant_id in grant_ids)
            failed = [client.get(grant_id, context=False) for grant_id in named]
        else:
            listed = client.list(states=[State.FAILED], task=task, actor=actor, tenant=tenant)
            failed = [grant for grant in reversed(listed) if certainly_failed(grant.message)]
            left_out = {grant.id: _SINGLY for grant in failed if retried_singly(grant.message)}
            failed = [grant for grant in failed if grant.id not in left_out]
            if failed and not yes:
                for grant in failed:
                    display.print_row(grant)
                agree_or_abort(f"Send {len(failed)} again?")
        going, refusals = sort_retries((grant.id, _retried(client, grant)) for grant in failed)
    approved = [grant.id for grant in going if grant.state != PENDING]
    waiting, refused = [grant.id for grant in going if grant.state == PENDING], dict(refusals) | left_out
    if as_json:
        say_json({"approved": approved, "waiting": waiting, "refused": refused})
    else:
        say(f"Approved {len(approved)} again. Back in review: {len(waiting)}. Refused: {len(refused)}.")
        for grant_id, why in refused.items():
            say(why if grant_id in why else f"Grant {grant_id}: {why}")
    raise typer.Exit(bool(refused))


def _retried(client: Client, grant: Grant) -> grant_pb2.Grant | SendlatchError:
    try:
        return client.resolve(grant.id, Resolution.RETRY, grant.claim).message
    except (Stale, Forbidden, Invalid, LimitExceeded, NotConfigured) as refusal:
        return Stale(f"{refusal} Settle it with `sendlatch resolve`.") if grant.state is State.UNCERTAIN else refusal
