"""The fleet in a terminal, with nothing in a device's words that a terminal would obey."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from paho.mqtt.client import MQTTMessage

from gearwarden.agent.protocol.messages import Status
from gearwarden.agent.protocol.mqtt import MqttSettings
from gearwarden.models.events import Event, iso_time
from gearwarden.tools.charts.wording import CONDITION_WORDS, duration
from gearwarden.tools.console.database import Database
from gearwarden.tools.console.decoding import MALFORMED, decode
from gearwarden.tools.console.fleet import Row
from gearwarden.tools.console.ingest import Ingest
from gearwarden.tools.console.subscription import Subscription
from gearwarden.tools.remote.client import printable

COLUMN_WIDTH = 40
_HEADER = ("CONDITION", "MACHINE", "GATEWAY", "HEALTH", "STATE", "SEEN", "MODEL", "LOST")


def heard(listener: Subscription, timeout: float) -> Iterator[tuple[MQTTMessage, Struct]]:
    """The next batch, less whatever is malformed."""
    batch = listener.take(timeout)
    listener.acknowledge(batch)
    for delivered, _ in batch:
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


def fleet_now(broker: MqttSettings) -> list[Row]:
    """From the messages that the broker retains, judged as the console judges them."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Database(Path(folder, "status.sqlite"))) as database,
        closing(Subscription(broker, ("status", "state"))) as listener,
        database.write() as db,
    ):
        ingest = Ingest(db)
        listener.start_now()
        for delivered in listener.catch_up():
            ingest.take(db, delivered, time.time())
        return ingest.fleet.rows(db, time.time(), listening=True)


def status_record(row: Row) -> dict[str, Any]:
    state = row.machine.state
    fields = ("alarm", "kind", "severity", "standing", "message")
    return {
        "device": row.machine.device,
        "machine": row.machine.name,
        "condition": row.condition,
        "silent": row.silent,
        "health": row.health,
        "state": row.activity,
        "last_seen": iso_time(row.gateway.seen),
        "model": state and state.model,
        "lost_samples": state and state.lost_samples,
        "alarms": [{name: getattr(alarm, name) for name in fields} for alarm in row.alarms],
    }


def status_lines(rows: Sequence[Row]) -> Iterator[str]:
    now = time.time()
    table = [_HEADER, *(_cells(row, now) for row in rows)]
    widths = [min(max(map(len, column)), COLUMN_WIDTH) for column in zip(*table, strict=True)]
    for row, cells in zip([None, *rows], table, strict=True):
        yield "  ".join(
            cell.ljust(width) for cell, width in zip(cells, widths, strict=True)
        ).rstrip()
        if row and row.silent:
            yield f"  ! The gateway {row.gateway.silence(now)}."
        for alarm in row.alarms if row else ():
            yield printable(f"  ! {alarm.severity}, {alarm.standing}: {alarm.message}")


def _cells(row: Row, now: float) -> tuple[str, ...]:
    state = row.machine.state
    cells = (
        CONDITION_WORDS[row.condition],
        row.machine.name,
        row.machine.device,
        "-" if row.health is None else f"{row.health:.0f}",
        row.activity,
        f"{duration(now - row.gateway.seen)} ago",
        (state and state.model) or "none",
        f"{state.lost_samples:,}" if state else "-",
    )
    return tuple(map(printable, cells))
