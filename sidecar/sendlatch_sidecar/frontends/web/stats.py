"""The page of statistics, and its CSV."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import date, timedelta, tzinfo
from functools import partial

from starlette.responses import Response

from sendlatch._wire.periods import day_of, period_in_words
from sendlatch.errors import Invalid
from sendlatch.v1.gate_pb2 import Period
from sendlatch.v1.history_pb2 import ListHistoryRequest
from sendlatch_sidecar.frontends.web import dates
from sendlatch_sidecar.frontends.web.exchange import Exchange, attachment
from sendlatch_sidecar.frontends.web.threads import in_thread
from sendlatch_sidecar.review import stats
from sendlatch_sidecar.review.spreadsheet import csv_text
from sendlatch_sidecar.review.stats import Figures, Report, ReportBuilder, merged

_MAX_COLUMNS = 62
# How many days a column of the chart may stand for.
_COLUMN_DAYS = {1: "day", 7: "week", 28: "4 weeks", 364: "52 weeks"}


async def show(exchange: Exchange) -> Response:
    fields = dates.typed(exchange)
    try:
        period, zone = dates.read(fields)
    except Invalid as problem:
        return await exchange.page("stats.html", problem, fields=fields)
    report = await _report(exchange, period, zone)
    stretch, columns = await in_thread(_columns, report.days)
    values = {"stretch": stretch, "columns": columns, "when": period_in_words(period, zone), "zone": zone}
    return await exchange.page("stats.html", None, fields=fields, report=report, stats=stats, **values)


async def download(exchange: Exchange) -> Response:
    report = await _report(exchange, *dates.read(dates.typed(exchange)))
    # Without the mark, Excel takes a file for the system's old encoding.
    return attachment("stats.csv", (await in_thread(csv_text, report.rows())).encode("utf-8-sig"))


async def _report(exchange: Exchange, period: Period | None, zone: tzinfo) -> Report:
    request, builder = ListHistoryRequest(period=period), ReportBuilder(partial(day_of, zone=zone))
    while not await exchange.request.is_disconnected():
        page = await exchange.gate.list_history(exchange.credential, request)
        await in_thread(builder.add, page.grants)
        if not page.next_page_token:
            break
        request.page_token = page.next_page_token
    return await in_thread(builder.report)


def _columns(days: Mapping[str, Figures]) -> tuple[str, dict[date, Figures]]:
    """What a column stands for, and each one by its first day, with the empty ones too."""
    if not days:
        return "day", {}
    first, last = date.fromisoformat(min(days)), date.fromisoformat(max(days))
    length = next((one for one in _COLUMN_DAYS if (last - first).days < one * _MAX_COLUMNS), max(_COLUMN_DAYS))
    if length > 1:
        first -= timedelta(first.weekday())
    groups = defaultdict(list)
    for day, figures in days.items():
        groups[(date.fromisoformat(day) - first).days // length].append(figures)
    return _COLUMN_DAYS[length], {first + timedelta(at * length): merged(groups[at]) for at in range(max(groups) + 1)}
