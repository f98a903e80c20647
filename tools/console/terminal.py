"""The fleet in a terminal, with nothing in a device's words that a terminal would obey."""

import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import Struct

from gearwarden.agent.protocol.messages import Status
from gearwarden.agent.protocol.mqtt import MqttSettings
from gearwarden.models.events import Event, iso_time
from gearwarden.tools.charts.wording import duration
from gearwarden.tools.console import retained
from gearwarden.tools.console.database import Database
from gearwarden.tools.console.decoding import MALFORMED, decode
from gearwarden.tools.console.fleet import Hearing, Row
from gearwarden.tools.console.ingest import Ingest
from gearwarden.tools.console.subscription import Delivery, Subscription
from gearwarden.tools.remote.client import printable

COLUMN_WIDTH = 40
_HEADER = ("CONDITION", "MACHINE", "GATEWAY", "HEALTH", "STATE", "SEEN", "MODEL", "LOST")


def heard(listener: Subscription, timeout: float) -> Iterator[tuple[Delivery, Struct]]:
    """The next batch, less whatever is malformed."""
    batch = listener.take(timeout)
    listener.acknowledge(batch)
    for delivered in batch:
        with suppress(*MALFORMED):
            yield delivered, decode(delivered.topic, delivered.payload)[1]


def event_line(event: Event) -> str:
    what = event.severity.upper() if event.event == "raise" else event.event
    where = f"{event.device}/{event.machine} {event.alarm}"
    who = f" By {event.evidence.get('by')}." if event.event == "order" else ""
    return printable(f"{event.time or ''}  {what:<8} {where}: {event.message}{who}")


def presence_line(status: Status) -> str:
    what = {"running": "ONLINE", "stopped": "STOPPED", "lost": "LOST"}[status.reason]
    return printable(f"{iso_time(time.time())}  {what:<8} {status.device}")


def fleet_now(broker: MqttSettings, devices: Sequence[str] = ()) -> list[Row]:
    """From the messages that the broker retains, judged as the console judges them.

    `devices` are asked for by name, in case the broker gives a wildcard no retained message.
    """
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Database(Path(folder, "status.sqlite"))) as database,
        closing(Subscription(broker, ("status", "state"))) as subscription,
        database.write() as db,
    ):
        ingest = Ingest(db)

        def take(batches: Iterable[Iterable[Delivery]]) -> None:
            for delivered in chain.from_iterable(batches):
                ingest.take(db, delivered, time.time())

        subscription.start_now()
        take([subscription.catch_up()])
        take(subscription.fetch(retained.missing_status(ingest.fleet, devices)))
        take(subscription.fetch(retained.missing_state(ingest.fleet)))
        return ingest.fleet.rows(db, Hearing(time.time()))


def status_record(row: Row) -> dict[str, Any]:
    state, judged = row.machine.state, row.last_judged
    fields = ("alarm", "kind", "severity", "standing", "message")
    return {
        "device": row.machine.device,
        "machine": row.machine.name,
        "verdict": row.verdict.standing,
        "reason": row.verdict.reason,
        "condition": row.condition,
        "silent": row.silent,
        "health": row.health,
        "last_judged_health": judged and judged.health,
        "last_judged": _iso(judged.time) if judged else None,
        "stopped_since": _iso(row.stopped_since),
        "state": row.activity,
        "last_seen": iso_time(row.gateway.seen),
        "model": state and state.model,
        "lost_samples": state and state.lost_samples,
        "alarms": [{name: getattr(alarm, name) for name in fields} for alarm in row.alarms],
    }


def _iso(moment: float | None) -> str | None:
    return None if moment is None else iso_time(moment)


def status_lines(rows: Sequence[Row]) -> Iterator[str]:
    now = time.time()
    table = [_HEADER, *(_cells(row, now) for row in rows)]
    widths = [min(max(map(len, column)), COLUMN_WIDTH) for column in zip(*table, strict=True)]
    for row, cells in zip([None, *rows], table, strict=True):
        yield "  ".join(
            cell.ljust(width) for cell, width in zip(cells, widths, strict=True)
        ).rstrip()
        if row and (words := _explanation(row, now)):
            yield printable(f"  {words}")
        for alarm in row.alarms if row else ():
            yield printable(f"  ! {alarm.severity}, {alarm.standing}: {alarm.message}")


def _explanation(row: Row, now: float) -> str:
    sentences = [row.reason]
    if row.silent and row.verdict.standing != "not_judged":
        sentences.append(f"Its gateway {row.gateway.silence(now)}.")
    if row.stopped_since:
        sentences.append(f"Stopped for {duration(now - row.stopped_since)}.")
    if row.health is None and (judged := row.last_judged):
        age = f" {duration(now - judged.time)} ago" if judged.time else ""
        sentences.append(f"Last judged{age}, at health {judged.health:.0f}.")
    return " ".join(filter(None, sentences))


def _cells(row: Row, now: float) -> tuple[str, ...]:
    state = row.machine.state
    cells = (
        row.title,
        row.machine.name,
        row.machine.device,
        "-" if row.health is None else f"{row.health:.0f}",
        row.activity,
        f"{duration(now - row.gateway.seen)} ago",
        (state and state.model) or "none",
        f"{state.lost_samples:,}" if state else "-",
    )
    return tuple(map(printable, cells))
