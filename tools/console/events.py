"""An event, as an entry in the journal and as news of the order behind it."""

import sqlite3
from typing import cast, get_args

from msgspec.structs import replace

from gearwarden.agent.protocol.alarm_state import AlarmState, details_of
from gearwarden.agent.protocol.commands import MAX_SHELF_SECONDS
from gearwarden.agent.protocol.fates import OrderKind, OrderRecord
from gearwarden.models.events import Event
from gearwarden.tools.console import journal, orders
from gearwarden.tools.console.alarm_history import AlarmKey, Entry, Position
from gearwarden.tools.console.decoding import MAX_TEXT, plausible_time

ACTS = ("acknowledge", "shelve", "unshelve", "order")


def store(db: sqlite3.Connection, event: Event, position: Position, now: float) -> bool:
    """Returns whether it was new."""
    if max(len(event.message), len(event.alarm)) > MAX_TEXT:
        event = replace(event, message=event.message[:MAX_TEXT], alarm=event.alarm[:MAX_TEXT])
    key = AlarmKey(str(event.device), event.machine, event.alarm)
    entry = Entry(key, position, plausible_time(event.time, now), event.event, event=event)
    entry.text = event.message
    if event.event == "order":
        if event.alarm not in get_args(OrderKind):
            raise ValueError(f"no order is called {event.alarm!r}")
        entry.key, entry.change = key._replace(alarm=None), event.alarm
    if event.event == "shelve" and (shelf := AlarmState().after(event, now).shelf):
        # Counted from its arrival, since the gateway's clock may be wrong. Its State corrects this.
        entry.until, entry.detail = min(shelf.ends, now + MAX_SHELF_SECONDS), str(shelf.level)
    if event.event not in ACTS or not (details := details_of(event)).by:
        return journal.add(db, entry)
    if _is_stored(db, event):
        return False
    entry.who, entry.text = details.by[:MAX_TEXT], details.note[:MAX_TEXT]
    entry.order = details.order[:MAX_TEXT] or event.id
    kind = cast(OrderKind, entry.change)
    record = OrderRecord(
        id=entry.order,
        kind=kind,
        fate="done",
        by=entry.who,
        note=entry.text,
        message=event.message,
        time=event.time,
    )
    known = orders.find(db, key.device, entry.order)
    if known and known.record.kind != kind:  # only a side effect, as of a new baseline
        entry.who, entry.text, entry.order = None, event.message, None
    else:
        orders.learn(db, orders.Order(key.device, key.machine, entry.time, record))
    return journal.add(db, entry)


def _is_stored(db: sqlite3.Connection, event: Event) -> bool:
    query = "SELECT 1 FROM journal WHERE device = ? AND machine = ? AND event_id = ?"
    return bool(db.execute(query, (event.device, event.machine, event.id)).fetchone())
