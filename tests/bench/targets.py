"""The rows of docs/performance.md. A measure is NAME.FIGURE, and a row is one measure or the ratio of two."""

from typing import NamedTuple

from tests.bench.wide.stores import SEARCHES


class Row(NamedTuple):
    label: str
    measure: str
    over: str | None = None
    least: float | None = None
    most: float | None = None


def _beside_the_release(label, measure):
    """No rate may be a tenth lower than the release's, and no cost a tenth higher."""
    bound = {"least": 0.9} if measure.endswith(".rate") else {"most": 1.1}
    return Row(f"{label} / 0.1.0", f"beside_{measure}", f"beside_{measure}_release", **bound)


#: In the order in which users feel them.
ROWS = [
    Row("Distant server, 8 connections / limit", "distant8.rate", "distant8.limit", least=0.95),
    Row("Distant server, 32 connections / limit", "distant32.rate", "distant32.limit", least=0.85),
    Row("Request to loopback delivery / 0.1.0", "loopback.rate", "loopback_release.rate", least=2),
    Row("The same on 8 connections / 0.1.0", "loopback8.rate", "loopback_release.rate", least=2),
    Row("Small email behind a slow one / alone, time", "queue.behind_ms", "queue.alone_ms", most=1.25),
    Row("Request with 75 KB of HTML / 2 KB of text, time", "bodies.html_ms", "bodies.text_ms", most=4),
    Row("Request, 64 callers / Consume", "request64.rate", "consume64.rate", least=0.6),
    Row("Indexing for search afterwards / Request, CPU", "indexing.cpu_us", "request64.cpu_us"),
    Row("Consume, 64 callers / Vault", "consume64.rate", "vault64.rate", least=5),
    Row("Consume, 64 callers / etcd", "consume64.rate", "etcd64.rate", least=2),
    Row("Consume, 64 callers / echo", "consume64.rate", "echo64.rate", least=0.65),
    Row("Consume, 1 caller / Vault", "consume1.rate", "vault1.rate", least=4),
    Row("Consume, 1 caller, p50 / echo", "consume1.p50_ms", "echo1.p50_ms", most=2.5),
    Row("Batch / etcd", "batch.rate", "etcd64.rate", least=6),
    Row("Batch / Vault", "batch.rate", "vault64.rate", least=15),
    Row("Batch / etcd, nested", "batch.rate", "etcd_nested.rate"),
    Row("Whole life, AsyncClient / LangGraph", "life_async.rate", "langgraph.rate", least=4),
    Row("Whole life, Client / LangGraph", "life_sync.rate", "langgraph.rate", least=4),
    Row("PostgreSQL / SQLite, Consume", "postgres64.rate", "consume64.rate", least=0.7),
    Row("PostgreSQL / SQLite, Batch", "postgres_batch.rate", "batch.rate", least=0.7),
    Row("Consume, empty / a million stored", "empty_consume.rate", "full_consume.rate", most=1.25),
    Row("Request, empty / a million stored", "empty_request.rate", "full_request.rate", most=1.25),
    Row("Inbox, a million stored / empty, time", "full_inbox.ms", "empty_inbox.ms", most=1.25),
    *(
        Row(f"Search, a million stored, {name.replace('_', ' ')}, ms", f"full_reads.search_{name}_ms", most=100)
        for name in SEARCHES
    ),
    Row("Campaign of 1,000, 0.1.0 / first look, time", "campaign_release.first_ms", "campaign.first_ms", least=3),
    Row("Campaign of 1,000, 0.1.0 / next look, time", "campaign_release.next_ms", "campaign.next_ms", least=3),
    Row("Campaign of 1,000 with a 3 MB first, peak MiB", "campaign_peak.mib", most=100),
    Row("Idle, resident MB", "idle.mb", most=70),
    Row("Idle after signing a checkpoint, resident MB", "used.mb", most=70),
    Row("Idle, ready in ms", "restart.ms", most=1000),
    Row("Idle, % of a core", "idle.cpu_percent", most=0.5),
    Row("25 MB / 5 MB, time per MB", "attachment.ms_per_mb_25", "attachment.ms_per_mb_5", most=1.25),
    Row("25 MB, peak above idle / size", "attachment.peak_25", most=5),
    Row("25 MB, slowest small Consume meanwhile, ms", "attachment.slowest_small_ms_25"),
    *(
        Row(f"Approval to {whom}, {where}, ms", f"wake_{name}.{whom.lower()}_ms", most=50)
        for name, where in (("same", "one sidecar"), ("sqlite", "two on SQLite"), ("postgres", "two on PostgreSQL"))
        for whom in ("agent", "SMTP")
    ),
    Row("import sendlatch / grpc and protobuf, time", "import.ms", "import_base.ms", most=1.5),
    _beside_the_release("Request, 64 callers", "request64.rate"),
    _beside_the_release("Consume, 64 callers", "consume64.rate"),
    _beside_the_release("Consume, 1 caller", "consume1.rate"),
    _beside_the_release("Batch", "batch.rate"),
    _beside_the_release("Whole life, AsyncClient", "life.rate"),
    _beside_the_release("Request with 75 KB of HTML, time", "bodies.html_ms"),
    _beside_the_release("25 MB, time", "mb25.ms_per_mb"),
    _beside_the_release("25 MB, peak memory", "mb25.peak"),
    _beside_the_release("Approval to agent, time", "wake.agent_ms"),
    _beside_the_release("Approval to SMTP, time", "wake.smtp_ms"),
    _beside_the_release("Idle, resident memory", "used.mb"),
    _beside_the_release("Idle, time to be ready", "restart.ms"),
    _beside_the_release("Idle, CPU", "idle.cpu_percent"),
]
