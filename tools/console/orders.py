"""Every order that the console knows of, whoever gave it, and its fate.

Each has one entry in the journal, which says who and when, and one row here.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from gearwarden.agent.protocol.commands import Deed
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.tools.console import journal
from gearwarden.tools.console.alarm_history import OWN_EPOCH, AlarmKey, Entry

SCHEMA = """
CREATE TABLE orders (
    id, device, machine, time REAL, fate, record BLOB, unsent BLOB, UNIQUE (id, device));
CREATE INDEX orders_machine ON orders (device, machine, time);
CREATE INDEX orders_open ON orders (time) WHERE fate = 'waiting' OR unsent IS NOT NULL;
CREATE INDEX journal_by_order ON journal (order_id) WHERE order_id IS NOT NULL;
"""
OPEN = "(fate = 'waiting' OR unsent IS NOT NULL)"


class Unsent(Struct, frozen=True):
    """An act on an alarm. It holds here at once, and is kept until the gateway has had it."""

    deed: Deed
    tried: bool = False


class Order(Struct, frozen=True):
    device: str
    machine: str
    time: float
    record: OrderRecord
    unsent: Unsent | None = None


def select(db: sqlite3.Connection, clause: str, values: Sequence[Any] = ()) -> list[Order]:
    query = f"SELECT device, machine, time, record, unsent FROM orders WHERE {clause}"
    return [
        Order(
            device,
            machine,
            time,
            msgspec.json.decode(record, type=OrderRecord),
            unsent and msgspec.json.decode(unsent, type=Unsent),
        )
        for device, machine, time, record, unsent in db.execute(query, values)
    ]


def find(db: sqlite3.Connection, device: str, order_id: str) -> Order | None:
    found = select(db, "id = ? AND device = ?", (order_id, device))
    return found[0] if found else None


def waiting(db: sqlite3.Connection, device: str, machine: str) -> list[Order]:
    clause = "device = ? AND machine = ? AND fate = 'waiting' ORDER BY time"
    return select(db, clause, (device, machine))


def fates(db: sqlite3.Connection, entries: Iterable[Entry]) -> dict[int, OrderRecord]:
    """By the id of each entry that stands for an order."""
    found = ((e.id, find(db, e.key.device, e.order)) for e in entries if e.order)
    return {number: order.record for number, order in found if order}


def save(db: sqlite3.Connection, order: Order) -> None:
    record, encode = order.record, msgspec.json.encode
    db.execute(
        "INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id, device) DO UPDATE"
        " SET fate = excluded.fate, record = excluded.record, unsent = excluded.unsent",
        (
            *(record.id, order.device, order.machine, order.time, record.fate),
            *(encode(record), order.unsent and encode(order.unsent)),
        ),
    )


def learn(db: sqlite3.Connection, news: Order) -> None:
    """Take in an account of an order. One that is new to us gets its entry in the journal."""
    record = news.record
    known = find(db, news.device, record.id)
    if known is None:
        save(db, news)
        key = AlarmKey(news.device, news.machine, None)
        entry = Entry(key, (OWN_EPOCH, 0), news.time, record.kind, record.by, record.note)
        journal.add(db, msgspec.structs.replace(entry, order=record.id))
    elif record.settled or record.time or not known.record.time:
        better = known.record.updated(record)
        better = msgspec.structs.replace(
            better, by=better.by or known.record.by, note=better.note or known.record.note
        )
        unsent = known.unsent if better.fate in ("waiting", "lapsed") else None
        if (better, unsent) != (known.record, known.unsent):
            save(db, msgspec.structs.replace(known, record=better, unsent=unsent))
