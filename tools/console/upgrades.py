"""The steps that bring an older history to today's layout."""

import sqlite3

import msgspec

from gearwarden.agent.notify import calls
from gearwarden.agent.notify.settings import WEBHOOK
from gearwarden.models.events import Event
from gearwarden.tools.console import journal, measurement_tables, orders


def _from_1(db: sqlite3.Connection) -> None:
    _run(
        db,
        f"""
        ALTER TABLE journal ADD COLUMN order_id;
        ALTER TABLE journal ADD COLUMN detail;
        UPDATE journal SET who = text, text = '' WHERE change = 'acked';
        DROP TABLE episodes;
        {journal.EPISODES_SCHEMA} {orders.SCHEMA} {calls.SCHEMA}
        """,
    )
    journal.rebuild_all(db)
    for (body,) in db.execute("SELECT body FROM webhook ORDER BY id").fetchall():
        calls.add(db, WEBHOOK, calls.Call(msgspec.json.decode(body, type=Event), "raised"))
    db.execute("DROP TABLE webhook")
    measurement_tables.upgrade_from_1(db)


def _run(db: sqlite3.Connection, script: str) -> None:
    """`executescript` would commit the transaction."""
    for statement in script.split(";"):
        db.execute(statement)


# The first takes version 1 to 2, and so on.
UPGRADES = [_from_1]
