"""The console's pages. Each is plain HTML, which the browser fetches again as it changes."""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable
from functools import cache, wraps
from typing import Any
from urllib.parse import urlencode

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from gearwarden.agent.protocol.messages import GATEWAY
from gearwarden.models.measure.spectra import cursors
from gearwarden.tools.charts import wording
from gearwarden.tools.console import alarm_history, machine_charts
from gearwarden.tools.console.fleet import CONDITIONS, Watched
from gearwarden.tools.console.web import (
    actions_of,
    console_of,
    episode_of,
    machine_of,
    whole_number,
)

PAGE_ROWS = 100
REVISION_HEADER = "x-revision"
_WAITING = "acknowledged_by IS NULL AND severity != 'info'"
_SHELVED = "coalesce(shelved_until, 0) > CAST(strftime('%s') AS REAL)"
# Each view of the alarm list: its title, and which episodes it holds.
ALARM_VIEWS = {
    "open": (
        "Open",
        f"(ended IS NULL OR {_WAITING}) AND NOT {_SHELVED} AND {alarm_history.IN_SERVICE}",
    ),
    "shelved": ("Shelved", _SHELVED),
    "all": ("History", "1"),
}
_WORST_FIRST = (
    "ended IS NOT NULL, CASE severity WHEN 'danger' THEN 0 WHEN 'warning' THEN 1 ELSE 2 END, "
)
_TRAINING_FIGURES = {
    "files": "Healthy recordings",
    "seconds": "Seconds of signal",
    "windows": "Windows",
    "rows": "Rows",
    "bands": "Bands watched",
    "gear_lines": "Gear lines watched",
}

View = Callable[[Request, sqlite3.Connection], dict[str, Any]]


def page(template: str) -> Callable[[View], Callable[[Request], Response]]:
    def decorate(view: View) -> Callable[[Request], Response]:
        @wraps(view)
        def handle(request: Request) -> Response:
            console = console_of(request)
            # Silence and shelving change with time alone, and new trends can wait as long.
            revision = f"{console.revision}-{time.time() // 2:.0f}"
            if request.headers.get(REVISION_HEADER) == revision:
                return Response(status_code=204)
            with console.database.read() as db:
                html = render(template, request, **_frame(request, db), **view(request, db))
            return HTMLResponse(html, headers={REVISION_HEADER: revision})

        return handle

    return decorate


def render(template: str, request: Request, **values: Any) -> str:
    def here(**changes: Any) -> str:
        query = {**request.query_params, "page": "", **changes}
        return "?" + urlencode({name: value for name, value in query.items() if value})

    given = {"here": here, "query": request.query_params, "edition": request.app.state.edition}
    return _templates().get_template(template).render(given | values)


@page("fleet.html")
def fleet(request: Request, db: sqlite3.Connection) -> dict[str, Any]:
    rows = console_of(request).rows()
    counts = Counter(row.condition for row in rows)
    counts["silent"] = sum(row.silent for row in rows)
    total, gateways = len(rows), len({row.machine.device for row in rows})
    if wanted := request.query_params.get("condition"):
        rows = [r for r in rows if r.condition == wanted or (wanted == "silent" and r.silent)]
    if words := request.query_params.get("q", "").split():
        rows = [row for row in rows if row.matches(words)]
    first = _first_row(request)
    shown = _paged(request, rows[first : first + PAGE_ROWS + 1])
    return shown | {"counts": counts, "total": total, "gateways": gateways}


@page("machine.html")
def machine(request: Request, db: sqlite3.Connection) -> dict[str, Any]:
    console, watched = console_of(request), machine_of(request)
    tab = request.query_params.get("tab", "")
    definition = watched.description and watched.description.definition
    view = machine_charts.page_values(request, db, watched)
    tabs = [*view["tabs"], "alarms", "model"]
    alarms = alarm_history.episodes(
        db,
        "device = ? AND machine IN (?, ?) ORDER BY started DESC LIMIT ? OFFSET ?",
        (watched.device, watched.name, GATEWAY, PAGE_ROWS + 1, _first_row(request)),
    )
    return _paged(request, alarms) | {
        "row": console.fleet.row(db, watched, time.time(), console.listening),
        "tab": tab if tab in tabs else tabs[0],
        "tabs": tabs,
        "view": view,
        "obstacle": actions_of(request).obstacle(watched.device),
        "has_key": actions_of(request).has_key,
        "definition": definition,
        "cursors": cursors(definition, None) if definition and tab == "model" else [],
        "training": _training(watched),
    }


@page("alarms.html")
def alarms(request: Request, db: sqlite3.Connection) -> dict[str, Any]:
    view, clause, values = alarm_filter(request)
    order = (_WORST_FIRST if view == "open" else "") + "started DESC"
    found = alarm_history.episodes(
        db,
        f"{clause} ORDER BY {order} LIMIT ? OFFSET ?",
        (*values, PAGE_ROWS + 1, _first_row(request)),
    )
    return _paged(request, found) | {"view": view, "views": ALARM_VIEWS}


@page("alarm.html")
def alarm(request: Request, db: sqlite3.Connection) -> dict[str, Any]:
    episode = episode_of(request)
    story = alarm_history.story(db, episode)
    events = [e.event for e in story if e.event and e.change in ("raise", "update")]
    evidence = events[-1].evidence
    captures = {
        name: event.severity
        for event in reversed(events)
        if isinstance(name := event.evidence.get("capture"), str)
    }
    watched = console_of(request).fleet.find(episode.device, episode.machine)
    channels = machine_charts.waveform_channels(watched) if watched else []
    if evidence.get("channel") in channels:
        channels.sort(key=lambda name: name != evidence["channel"])
    return {
        "alarm": episode,
        "story": [entry for entry in story if entry.change not in alarm_history.INFERRED][
            -PAGE_ROWS:
        ],
        "suspect": dict(zip(("fault", "part"), wording.suspect(events[-1:]) or (), strict=False)),
        "drivers": wording.drivers(evidence),
        "evidence": msgspec.json.format(msgspec.json.encode(evidence).decode())[:20_000],
        "captures": captures if watched else {},
        "channels": channels,
    }


@page("activity.html")
def activity(request: Request, db: sqlite3.Connection) -> dict[str, Any]:
    clause = "who IS NOT NULL ORDER BY time DESC LIMIT ? OFFSET ?"
    return _paged(
        request, list(alarm_history.entries(db, clause, (PAGE_ROWS + 1, _first_row(request))))
    )


def alarm_filter(request: Request) -> tuple[str, str, list[str]]:
    view = request.query_params.get("view", "")
    view = view if view in ALARM_VIEWS else "open"
    words = request.query_params.get("q", "").split()[:10]
    text = "lower(printf('%s %s %s %s %s', device, machine, severity, headline, message))"
    return view, ALARM_VIEWS[view][1] + f" AND instr({text}, lower(?))" * len(words), words


def _frame(request: Request, db: sqlite3.Connection) -> dict[str, Any]:
    console = console_of(request)
    problems = {
        "The console cannot hear the broker, so nothing here is current": console.broker_problem,
        "The history cannot be written, so nothing here is current": console.storage_problem,
        "The webhook is failing and will be tried again": console.webhook
        and console.webhook.problem,
    }
    waiting = f"SELECT count(*) FROM episodes WHERE {_WAITING} AND {ALARM_VIEWS['open'][1]}"
    return {
        "problems": [f"{words}: {cause}." for words, cause in problems.items() if cause],
        "waiting": db.execute(waiting).fetchone()[0],
        "user": request.state.user,
        "login": request.state.login,
        "now": time.time(),
    }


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


def _first_row(request: Request) -> int:
    return whole_number(request, "page") * PAGE_ROWS


def _paged(request: Request, rows: list[Any]) -> dict[str, Any]:
    number = whole_number(request, "page")
    return {"rows": rows[:PAGE_ROWS], "page": number, "more": len(rows) > PAGE_ROWS}


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("gearwarden.tools.console", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        f.__name__: f for f in (wording.duration, wording.outlook, wording.score_name)
    }
    environment.globals |= {
        "CONDITIONS": CONDITIONS,
        "WORDS": wording.CONDITION_WORDS,
        "GATEWAY": GATEWAY,
        "target": lambda device, machine, **more: urlencode(
            {"device": device, "machine": machine, **more}
        ),
    }
    return environment
