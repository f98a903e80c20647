"""The pages of one machine and of one alarm."""

import sqlite3
from typing import Any

import msgspec
from starlette.requests import Request

from gearwarden.agent.protocol.messages import GATEWAY
from gearwarden.tools.charts import wording
from gearwarden.tools.console import alarm_history, lists, machine_charts, orders, reconcile
from gearwarden.tools.console.alarm_history import Entry
from gearwarden.tools.console.database import DAY
from gearwarden.tools.console.fleet import Watched
from gearwarden.tools.console.lists import Filter
from gearwarden.tools.console.rendering import page
from gearwarden.tools.console.web import actions_of, console_of, episode_of, machine_of
from gearwarden.tools.console.words import DEEDS

MOST_STORY = 300
_TRAINING_FIGURES = {
    "files": "Healthy recordings",
    "seconds": "Seconds of signal",
    "windows": "Windows",
    "rows": "Rows",
    "bands": "Bands watched",
    "gear_lines": "Gear lines watched",
}


@page("machine.html")
def machine(request: Request, db: sqlite3.Connection) -> dict[str, Any]:
    console, watched = console_of(request), machine_of(request)
    dispatcher, hearing = actions_of(request).dispatcher, console.hearing()
    view = machine_charts.page_values(request, db, watched)
    tabs = [*view["tabs"], "alarms", "activity", "model"]
    tab = request.query_params.get("tab", "")
    row = console.fleet.row(db, watched, hearing)
    if row.silent:
        dispatcher.look_for_push(watched.device, watched.name)
    its_own = Filter("device = ? AND machine IN (?, ?)", (watched.device, watched.name, GATEWAY))
    listed = {}
    if tab == "alarms":
        listed = lists.alarm_page(request, db, its_own)
    elif tab == "activity":
        listed = lists.activity_page(request, db, its_own.also(alarm_history.BY_PEOPLE))
    return listed | {
        "row": row,
        "tab": tab if tab in tabs else tabs[0],
        "tabs": tabs,
        "view": view,
        "obstacle": dispatcher.obstacle(watched.device),
        "barrier": dispatcher.barrier(watched.device),
        "orders": _notable_orders(db, watched, hearing.now),
        "definition": watched.description and watched.description.definition,
        "training": _training(watched),
    }


@page("alarm.html")
def alarm(request: Request, db: sqlite3.Connection) -> dict[str, Any]:
    episode = episode_of(request)
    story = alarm_history.story(db, episode)
    findings = ("raise", "update", alarm_history.STILL)
    events = [entry.event for entry in story if entry.event and entry.change in findings]
    evidence = events[-1].evidence
    watched = console_of(request).fleet.find(episode.device, episode.machine)
    channels = machine_charts.waveform_channels(watched) if watched else []
    if evidence.get("channel") in channels:
        channels.sort(key=lambda name: name != evidence["channel"])
    told = _worth_telling(story)[-MOST_STORY:]
    return {
        "alarm": episode,
        "machine": watched,
        "obstacle": actions_of(request).dispatcher.obstacle(episode.device),
        "orders": _notable_orders(db, watched, console_of(request).hearing().now)
        if watched
        else [],
        "story": told,
        "fates": orders.fates(db, told),
        "suspect": dict(zip(("fault", "part"), wording.suspect(events[-1:]) or (), strict=False)),
        "drivers": wording.drivers(evidence),
        "evidence": msgspec.json.format(msgspec.json.encode(evidence).decode())[:20_000],
        "captures": reconcile.captures(story) if watched else {},
        "channels": channels,
    }


def _worth_telling(story: list[Entry]) -> list[Entry]:
    """What was inferred is told only where no event says the same."""
    present = {entry.change for entry in story}
    stands_for = {
        alarm_history.GONE: {"clear", alarm_history.STILL},
        alarm_history.FOUND_ACKNOWLEDGED: {"acknowledge"},
        alarm_history.FOUND_SHELVED: {"shelve"},
    }
    earlier = [e for e in story if e.change == alarm_history.SINCE and e.time < story[0].time - 1]
    return earlier[:1] + [
        entry
        for entry in story
        if entry.change in DEEDS
        and entry.change != alarm_history.SINCE
        and not present & stands_for.get(entry.change, set())
    ]


def _notable_orders(db: sqlite3.Connection, machine: Watched, now: float) -> list[orders.Order]:
    """Those that wait; and the last, for a day, if it came to nothing."""
    place = (machine.device, machine.name)
    clause = "device = ? AND machine = ? AND time > ? ORDER BY time DESC LIMIT 1"
    last = orders.select(db, clause, (*place, now - DAY))
    failed = [order for order in last if order.record.fate not in ("waiting", "done")]
    return orders.waiting(db, *place) + failed


def _training(machine: Watched) -> dict[str, Any]:
    """A model's summary holds figures, and notes for a person."""
    summary = machine.description.summary if machine.description else None
    summary = summary if isinstance(summary, dict) else {}
    notes = summary.get("notes")
    figures = {
        label: x
        for name, label in _TRAINING_FIGURES.items()
        if isinstance(x := summary.get(name), int | float)
    }
    return {"figures": figures, "notes": notes[:50] if isinstance(notes, list) else []}
