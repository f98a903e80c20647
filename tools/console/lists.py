"""The lists of the morning round: machines, alarms, and who did what."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

from starlette.requests import Request

from gearwarden.models.errors import InputError
from gearwarden.tools.console import alarm_history, orders
from gearwarden.tools.console.machine_charts import zone_of
from gearwarden.tools.console.rendering import Paging, page
from gearwarden.tools.console.web import console_of

MOST_WORDS = 10
# Each view of the alarm list: its title, and which episodes it holds.
ALARM_VIEWS = {
    "open": ("Open", alarm_history.OPEN),
    "shelved": ("Shelved", "shelved_until IS NOT NULL"),
    "all": ("History", "1"),
}
_WORST_FIRST = (
    "ended IS NOT NULL, CASE severity WHEN 'danger' THEN 0 WHEN 'warning' THEN 1 ELSE 2 END, "
)


class Filter(NamedTuple):
    clause: str
    values: Sequence[Any] = ()

    def also(self, clause: str, *values: Any) -> "Filter":
        return Filter(f"{self.clause} AND {clause}", (*self.values, *values))

    def total(self, db: sqlite3.Connection, table: str) -> int:
        query = f"SELECT count(*) FROM {table} WHERE {self.clause}"
        return int(db.execute(query, self.values).fetchone()[0])


@page("fleet.html")
def fleet(request: Request, db: sqlite3.Connection) -> dict[str, Any]:
    console, query = console_of(request), request.query_params
    rows = console.fleet.rows(db, console.hearing())
    total, gateways = len(rows), len({row.machine.device for row in rows})
    if device := query.get("device"):
        rows = [row for row in rows if row.machine.device == device]
    if words := _words(request):
        rows = [row for row in rows if row.matches(words)]
    counts, matching = Counter(row.condition for row in rows), len(rows)
    if wanted := query.get("condition"):
        rows = [row for row in rows if row.condition in wanted.split(",")]
    paging = Paging.of(request, len(rows))
    return {
        "rows": rows[paging.first : paging.last],
        "paging": paging,
        "counts": counts,
        "matching": matching,
        "total": total,
        "gateways": gateways,
    }


@page("alarms.html")
def alarms(request: Request, db: sqlite3.Connection) -> dict[str, Any]:
    view = _view(request)
    counts = {
        name: alarm_filter(request, name).total(db, "episodes")
        for name in {view, "open", "shelved"}
    }
    order = (_WORST_FIRST if view == "open" else "") + "started DESC"
    shown = alarm_page(request, db, alarm_filter(request), order)
    return shown | {"view": view, "views": ALARM_VIEWS, "counts": counts}


@page("activity.html")
def activity(request: Request, db: sqlite3.Connection) -> dict[str, Any]:
    return activity_page(request, db, activity_filter(request))


def alarm_page(
    request: Request, db: sqlite3.Connection, chosen: Filter, order: str = "started DESC"
) -> dict[str, Any]:
    paging = Paging.of(request, chosen.total(db, "episodes"))
    clause = f"{chosen.clause} ORDER BY {order} {paging.limit}"
    return {"rows": alarm_history.episodes(db, clause, chosen.values), "paging": paging}


def activity_page(request: Request, db: sqlite3.Connection, chosen: Filter) -> dict[str, Any]:
    paging = Paging.of(request, chosen.total(db, "journal"))
    clause = f"{chosen.clause} ORDER BY time DESC {paging.limit}"
    rows = list(alarm_history.entries(db, clause, chosen.values))
    return {"rows": rows, "paging": paging, "fates": orders.fates(db, rows)}


def alarm_filter(request: Request, view: str = "") -> Filter:
    view = view or _view(request)
    chosen = Filter(ALARM_VIEWS[view][1])
    if request.query_params.get("severity") == "warning":
        chosen = chosen.also("severity != 'info'")
    for word in _words(request):
        chosen = chosen.also("instr(words, ?)", word)
    if view != "all":  # dates never hide an alarm that needs someone
        return chosen
    start, end = _period(request)
    return chosen.also("started < ? AND (ended IS NULL OR ended >= ?)", end, start)


def activity_filter(request: Request) -> Filter:
    return Filter(alarm_history.BY_PEOPLE).also("time >= ? AND time < ?", *_period(request))


def _view(request: Request) -> str:
    view = request.query_params.get("view", "")
    return view if view in ALARM_VIEWS else "open"


def _words(request: Request) -> list[str]:
    return alarm_history.folded(request.query_params.get("q", "")).split()[:MOST_WORDS]


def _period(request: Request) -> tuple[float, float]:
    """From the start of one day to the end of another, in the reader's time zone."""
    query, zone = request.query_params, zone_of(request)
    try:
        first = date.fromisoformat(query.get("from") or "1970-01-02")
        after = date.fromisoformat(query.get("to") or "9000-01-01") + timedelta(days=1)
    except (ValueError, OverflowError):
        raise InputError("write dates as 2026-01-30") from None
    start, end = (datetime.combine(day, time(), zone).timestamp() for day in (first, after))
    return start, end
