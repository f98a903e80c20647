"""The fleet as Prometheus metrics."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gearwarden.agent.notify import calls
from gearwarden.tools.charts.thinning import HEALTH
from gearwarden.tools.console import alarm_history, measurements
from gearwarden.tools.console.service import Console

_MACHINE = ("device", "machine")
# Name, meaning and labels. Names that end in "_total" are counters.
METRICS = {
    "broker_connected": ("1 while the console hears the broker", ()),
    "messages_total": ("Messages that the console has read", ("result",)),
    "webhook_queued": ("Alarms waiting for the webhook", ()),
    "webhook_dropped_total": ("Alarms that the webhook refused or had no room for", ()),
    "notifications_queued": ("Messages waiting for each notification route", ("route",)),
    "notifications_failing": ("1 while a notification route fails", ("route",)),
    "gateway_up": ("0 for a silent gateway", ("device",)),
    "gateway_last_seen_timestamp_seconds": ("When it was last heard", ("device",)),
    "gateway_queued_messages": ("Messages in its outbox", ("device",)),
    "alarm_level": ("1 info, 2 warning, 3 danger", (*_MACHINE, "alarm", "kind", "standing")),
    "machine_info": ("Always 1", (*_MACHINE, "condition", "state", "model")),
    "machine_verdict": ("Always 1", (*_MACHINE, "verdict")),
    "machine_last_judged_health": ("Its health when it could last be judged", _MACHINE),
    "machine_last_judged_timestamp_seconds": ("When that was", _MACHINE),
    "machine_health": ("100 as trained, 50 at the warning limit", _MACHINE),
    "machine_lost_samples_total": ("Since the agent started", _MACHINE),
    "machine_score": ("Each scorer's mean in the latest trend", (*_MACHINE, "scorer")),
    "machine_score_limit": ("Each scorer's limit", (*_MACHINE, "scorer")),
    "machine_value": ("Each measurement in the latest trend", (*_MACHINE, "name")),
}

Sample = tuple[str, tuple[str, ...], float]


def exposition(console: Console) -> bytes:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_Fleet(console))
    return generate_latest(registry)


class _Fleet(Collector):
    def __init__(self, console: Console) -> None:
        self._console = console

    def collect(self) -> Iterator[Metric]:
        families = {
            name: (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(
                f"gearwarden_{name}", meaning, labels=labels
            )
            for name, (meaning, labels) in METRICS.items()
        }
        for name, labels, value in (*self._own(), *self._machines()):
            families[name].add_metric(labels, value)
        yield from families.values()

    def _own(self) -> Iterator[Sample]:
        console, now = self._console, time.time()
        yield "broker_connected", (), not console.broker_problem
        yield "messages_total", ("accepted",), console.ingest.accepted
        yield "messages_total", ("rejected",), console.ingest.rejected
        gateways = dict(console.fleet.gateways)
        for device, gateway in gateways.items():
            if not gateway.retired:
                yield "gateway_up", (device,), console.listening and not gateway.silence(now)
                yield "gateway_last_seen_timestamp_seconds", (device,), gateway.seen
                if gateway.status:
                    yield "gateway_queued_messages", (device,), _count(gateway.status.queued)
        with console.database.read() as db:
            for e in alarm_history.episodes(db, alarm_history.IN_SERVICE + " AND ended IS NULL"):
                yield "alarm_level", (e.device, e.machine, e.alarm, e.kind, e.standing), e.level
            for destination in console.destinations:
                queued = calls.count(db, destination.name)
                if destination is console.webhook:
                    yield "webhook_queued", (), queued
                    yield "webhook_dropped_total", (), destination.dropped
                else:
                    yield "notifications_queued", (destination.name,), queued
                    yield "notifications_failing", (destination.name,), bool(destination.problem)

    def _machines(self) -> Iterator[Sample]:
        with self._console.database.read() as db:
            for row in self._console.rows():
                machine, state = row.machine, row.machine.state
                who = (machine.device, machine.name)
                words = (state.state, state.model or "") if state and row.current else ("", "")
                yield "machine_info", (*who, row.condition, *words), 1
                yield "machine_verdict", (*who, row.verdict.standing), 1
                if judged := row.last_judged:
                    yield "machine_last_judged_health", who, judged.health
                    if judged.time:
                        yield "machine_last_judged_timestamp_seconds", who, judged.time
                # A stale value would draw a flat line that looks like health.
                if not (state and row.current and state.connected):
                    continue
                yield "machine_lost_samples_total", who, _count(state.lost_samples)
                if row.health is not None:
                    yield "machine_health", who, row.health
                for quantity, value in measurements.latest_numbers(db, machine.id).items():
                    if quantity != HEALTH:
                        metric = "machine_score" if quantity.group == "score" else "machine_value"
                        yield metric, (*who, quantity.name), value
                for name, limit in (
                    machine.description.limits if machine.description else {}
                ).items():
                    yield "machine_score_limit", (*who, name), limit


def _count(number: int) -> int:
    """JSON allows integers that no float can hold."""
    return min(max(number, 0), 2**63)
