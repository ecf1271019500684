"""`stats`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sendlatch_sidecar.cli.history import AsCsv, Since, Until, history, one_format, say_csv
from sendlatch_sidecar.cli.options import Actor, AsJson, TenantName, connect, say, say_json

if TYPE_CHECKING:
    from sendlatch_sidecar.review.stats import Report

_MAX_DAYS = 14


def stats(
    since: Since = "",
    until: Until = "",
    actor: Actor = "",
    tenant: TenantName = "",
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Show volume, time to review, and approval, edit and rejection rates, by agent and by rule."""
    from sendlatch._wire import periods
    from sendlatch_sidecar.cli.rights import tell_limits
    from sendlatch_sidecar.review.stats import ReportBuilder

    one_format(json=as_json, csv=as_csv)
    period, builder = periods.period(since, until), ReportBuilder(periods.day_of)
    with connect() as client:
        tell_limits(client)
        for page in history(client, tenant, period, actor):
            builder.add(page)
    report = builder.report()
    if as_json:
        return say_json(report.as_json())
    return say_csv(report.rows()) if as_csv else _say_report(report, periods.period_in_words(period))


def _say_report(report: "Report", when: str) -> None:
    from sendlatch_sidecar.review.stats import COLUMNS, summary

    say(f"Requested {when}: {report.total.requested:,}")
    if not report.agents:
        return
    _say_table([[label, value] for label, value in summary(report.total).items()][1:])
    tables = {
        "Agent": {report.label(key): one for key, one in report.agents.items()},
        "Rule": {report.label(key): one for key, one in report.rules.items()},
        "Day": dict(list(report.days.items())[-_MAX_DAYS:]),
    }
    for title, groups in tables.items():
        say()
        _say_table([[title, *COLUMNS], *([name, *one.in_words()] for name, one in groups.items())])
    if len(report.days) > _MAX_DAYS:
        say(f"These are the last {_MAX_DAYS} days with requests. --csv and --json have all {len(report.days)}.")
    say("\nRates are of the emails that a person decided. Asking for changes counts as rejecting.")


def _say_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        say("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))
