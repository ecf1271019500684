"""`policy replay`. The rules run here and not in the sidecar, so that a slow one holds up nobody."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sendlatch import Client, EmailAction
from sendlatch.v1.gate_pb2 import Period
from sendlatch_sidecar.cli.emails import stored_emails
from sendlatch_sidecar.cli.history import Since, Until, history
from sendlatch_sidecar.cli.options import DEFAULT_CONFIG, AsJson, TenantName, config_option, connect, say, say_json
from sendlatch_sidecar.cli.policy import PolicyFile, load_policy
from sendlatch_sidecar.cli.progress import progress_bar

if TYPE_CHECKING:
    from sendlatch.v1.history_pb2 import PastGrant
    from sendlatch_sidecar.policy.replay import Result

_MAX_ROWS = 50


def replay(
    file: Annotated[Path | None, typer.Argument(help="The rules to try. The same as --policy.")] = None,
    policy: PolicyFile = None,
    config: Annotated[Path | None, config_option("Names the sidecar, if SENDLATCH_TARGET does not.")] = None,
    since: Since = "",
    until: Until = "",
    tenant: TenantName = "",
    as_json: AsJson = False,
) -> None:
    """Try a policy on past emails, as a reviewer or viewer: the reviews it would spare, and its mistakes."""
    from sendlatch._wire import periods
    from sendlatch_sidecar.cli.rights import tell_limits
    from sendlatch_sidecar.policy.replay import Replay

    period = periods.period(since, until) or Period()
    when = periods.period_in_words(period)
    rules, loaded = load_policy(file or policy, config)
    run = Replay(rules, period.since.ToMicroseconds())
    period.since.FromMicroseconds(run.starts)
    target = os.environ.get("SENDLATCH_TARGET") or (loaded.listen if config or DEFAULT_CONFIG.exists() else None)
    with connect(target) as client:
        tell_limits(client)
        grants = [past for page in history(client, tenant, period) for past in page][::-1]
        grants.sort(key=lambda past: past.requested_at)
        with progress_bar() as show:
            for done, (past, action) in enumerate(_with_emails(client, grants)):
                show("Replaying", done, len(grants))
                run.add(past, action)
        return say_json(asdict(run.result)) if as_json else _say_result(client, run.result, grants, when)


def _with_emails(client: Client, grants: Sequence["PastGrant"]) -> Iterator[tuple["PastGrant", EmailAction | None]]:
    for past, email in zip(grants, stored_emails(client, [past.id for past in grants]), strict=True):
        yield past, EmailAction.FromString(email) if email else None


def _say_result(client: Client, result: "Result", grants: Sequence["PastGrant"], when: str) -> None:
    from sendlatch.v1.gate_pb2 import GetRequest
    from sendlatch_sidecar.review.outcomes import objection
    from sendlatch_sidecar.review.presentation import recipients_in_words
    from sendlatch_sidecar.screening.characters import visible_line

    by_id = {past.id: past for past in grants}

    def say_grants(title: str, ids: Sequence[str]) -> None:
        if ids:
            say(f"\n{title}: {len(ids):,}")
        for grant_id in ids[:_MAX_ROWS]:
            grant = client.call(GetRequest(grant_id=grant_id, omit_action=True)).grant
            what = [objection(by_id[grant_id]), grant.actor, recipients_in_words(grant), grant.summary.subject]
            say(visible_line("  ".join(["", grant_id, *filter(None, what)])))
        if len(ids) > _MAX_ROWS:
            say(f"  and {len(ids) - _MAX_ROWS:,} more, which --json names")

    say(f"Emails requested {when}: {result.allow + result.review + result.deny + result.unjudged:,}")
    over = f" ({result.over_budget:,} because a rule's hourly budget was spent)" if result.over_budget else ""
    say(f"  allow   {result.allow:,}\n  review  {result.review:,}{over}\n  deny    {result.deny:,}")
    if result.unjudged:
        say(f"  not judged, because their content is gone  {result.unjudged:,}")
    say(f"Reviews spared: {result.reviews_spared:,}. Reviews added: {result.reviews_added:,}.")
    for name, count in result.rules.items():
        errors = f", and could not be evaluated for {result.errors[name]:,}" if name in result.errors else ""
        say(f"The rule {name} decided {count:,}{errors}.")
    if not result.wrongly_allowed:
        say("\nOf those judged, it allows none that a person rejected, edited or revoked.")
    say_grants("Allowed, although a person objected", result.wrongly_allowed)
    say_grants("A person objected, and only a spent budget keeps the rule from allowing", result.held_only_by_budget)
    say_grants("Denied, although a person approved", result.wrongly_denied)
    say_grants("A person objected, and it could not be judged", result.unjudged_objections)
