"""Prometheus metrics. Labels hold tenants and reasons, and nothing from an email."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from sendlatch.errors import NotConfigured, Unavailable
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.gate import Events, Monitor, time_of
from sendlatch_sidecar.review import outcomes
from sendlatch_sidecar.review.faults import Fault

#: Gives a yes or no for some tenants.
Condition = Callable[[], Mapping[str, bool]]
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_REVIEW_BUCKETS = (10, 30, 60, 300, 600, 1800, 3600, 4 * 3600, 8 * 3600, 86_400, 3 * 86_400)


class Metrics(Collector):
    def __init__(
        self, address: str, monitor: Monitor, mailers_paused: Condition, checkpoints_failing: Condition
    ) -> None:
        self._monitor = monitor
        self._conditions = [
            ("sendlatch_mailer_paused", "1 while any mailbox of the tenant has paused.", mailers_paused),
            ("sendlatch_checkpoint_failing", "1 if the audit chain could not be signed.", checkpoints_failing),
        ]
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)
        self._calls = Counter("sendlatch_calls", "Calls by result.", ["method", "result"], registry=registry)
        self._latency = Histogram(
            "sendlatch_call_seconds", "Time to answer.", ["method"], buckets=_BUCKETS, registry=registry
        )
        self._decisions = Counter(
            "sendlatch_decisions",
            "Audited decisions, by denial reason or resulting state.",
            ["tenant", "kind", "reason"],
            registry=registry,
        )
        self._review_time = Histogram(
            "sendlatch_review_seconds",
            "Time from a request to a person's decision.",
            ["tenant", "decision"],
            buckets=_REVIEW_BUCKETS,
            registry=registry,
        )
        monitor.on_events(self._count)
        monitor.on_events(self._time_reviews)
        monitor.on_call(self._observe)
        host, _, port = address.rpartition(":")
        try:
            self._server, _ = start_http_server(int(port), host.strip("[]"), registry)
        except OSError as error:
            raise NotConfigured(f"Cannot serve metrics on {address}: {error.strerror}.") from error

    def _observe(self, method: str, result: str, seconds: float) -> None:
        self._calls.labels(method, result).inc()
        if method != "Watch":
            self._latency.labels(method).observe(seconds)

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _count(self, events: Events) -> None:
        for event in events:
            reason = event["reason"] if event["kind"] == "denied" else event.get("state", "")
            self._decisions.labels(event["tenant"], event["kind"], reason).inc(1 + event.get("coalesced", 0))

    def _time_reviews(self, events: Events) -> None:
        # An edit, a whole approval and a retry are approved as they are made, and have waited for nobody.
        made = {event["grant"] for event in events if event["kind"] in ("requested", "resolved")}
        for event in events:
            if (decision := outcomes.decision_in(event)) in outcomes.REVIEWED and event["grant"] not in made:
                waited = max(time.time() - time_of(event["grant"]) / SECOND, 0)
                self._review_time.labels(event["tenant"], outcomes.NAMES[decision]).observe(waited)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily("sendlatch_store_up", "1 if the store works.", self._monitor.store_works)
        faults = GaugeMetricFamily("sendlatch_fault", "1 while this part of the sidecar is at fault.", labels=["part"])
        for fault in Fault:
            faults.add_metric([fault], fault in self._monitor.faults)
        yield faults
        for name, about, read in self._conditions:
            gauge = GaugeMetricFamily(name, about, labels=["tenant"])
            for tenant, holds in read().items():
                gauge.add_metric([tenant], holds)
            yield gauge
        live = GaugeMetricFamily("sendlatch_grants", "Live grants in the store.", labels=["tenant", "state"])
        oldest = GaugeMetricFamily(
            "sendlatch_oldest_pending_seconds", "Age of the oldest pending grant.", labels=["tenant"]
        )
        with suppress(Unavailable):
            for tenant, backlog in self._monitor.backlogs().items():
                for state, count in backlog.counts.items():
                    live.add_metric([tenant, state], count)
                oldest.add_metric([tenant], backlog.oldest_pending_seconds)
            yield from (live, oldest)
