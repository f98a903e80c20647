"""The charts of the machine and alarm pages."""

import io
import math
import sqlite3
import time
from collections.abc import Container, Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import soundfile
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from gearwarden.agent.protocol.waveform_file import read_description
from gearwarden.models.errors import InputError
from gearwarden.models.events import Event
from gearwarden.models.machine.description import Machine
from gearwarden.models.machine.lines import PartFault
from gearwarden.models.measure.spectra import detailed_spectra
from gearwarden.models.spectra import Spectra
from gearwarden.tools.charts import wording
from gearwarden.tools.charts.chart import Chart, Mark, encode
from gearwarden.tools.charts.machine_trends import (
    SCORERS_NOTE,
    TRI_CAVEAT,
    MachineTrends,
    gear_rows,
    overview_quantities,
)
from gearwarden.tools.charts.signals import spectrum_charts, waterfall_chart, waveform_chart
from gearwarden.tools.charts.thinning import HEALTH, Quantity
from gearwarden.tools.charts.trend import Timeline
from gearwarden.tools.charts.twins import MOST_TWINS, are_twins, compared_values, twin_charts
from gearwarden.tools.console import alarm_history, measurements
from gearwarden.tools.console.database import DAY
from gearwarden.tools.console.fleet import Watched
from gearwarden.tools.console.web import actions_of, console_of, machine_of, whole_number

RANGES = {"hour": 3600, "day": DAY, "week": 7 * DAY, "month": 31 * DAY, "year": 366 * DAY}
TABS = ("overview", "trends", "scorers", "spectra", "twins")
WATERFALL_ROWS = 80
MOST_MARKS = 3000
LISTED_CAPTURES = 10
LATEST_TIME = 1e11  # that a query may name


def page_values(request: Request, db: sqlite3.Connection, machine: Watched) -> dict[str, Any]:
    """What figures.html needs."""
    definition, channels = definition_of(machine), waveform_channels(machine)
    latest = measurements.latest_numbers(db, machine.id)
    twins = list(islice(twins_of(request, machine), MOST_TWINS + 1))
    skipped = whole_number(request, "older")
    kept = "machine = ? AND capture IS NOT NULL ORDER BY time DESC LIMIT ? OFFSET ?"
    captures = measurements.snapshots(db, kept, machine.id, LISTED_CAPTURES + 1, skipped)
    absent = {"spectra": not channels, "twins": not twins}
    return {
        "tabs": [name for name in TABS if not absent.get(name)],
        "ranges": RANGES,
        "range": chosen_range(request),
        "channels": channels,
        "channel": chosen_channel(request, machine),
        "captures": captures[:LISTED_CAPTURES],
        "newer": max(skipped - LISTED_CAPTURES, 0) if skipped else None,
        "older": skipped + LISTED_CAPTURES if captures[LISTED_CAPTURES:] else None,
        "stamp": measurements.stamp(db, machine.id),
        "gears": gear_rows(definition, latest) if definition else [],
        "twins": twins[:MOST_TWINS],
        "more_twins": len(twins) > MOST_TWINS,
        "scorers_note": SCORERS_NOTE,
        "tri_caveat": TRI_CAVEAT,
    }


def charts(request: Request) -> Response:
    machine, tab = machine_of(request), request.query_params.get("tab")
    with console_of(request).database.read() as db:
        if tab == "spectra":
            spectra = _widened(_latest_spectra(request, db, machine))
            return _response(spectra + _waterfall(request, db, machine))
        if tab == "twins":
            return _response(_twins(request, db, machine))
        if tab == "trends":
            return _response(_trends(request, db, machine).measurements())
        if tab == "scorers":
            trends = _trends(request, db, machine)
            return _response(trends.scorers() + trends.control_charts())
        trends = _trends(request, db, machine, overview_quantities(definition_of(machine)))
        blamed = [event.evidence.get("channel") for event in _active(machine)]
        return _response([*trends.overview(blamed), *_latest_spectra(request, db, machine)])


def waveform(request: Request) -> Response:
    """A capture's own charts. Asked for by POST, since the gateway may have to send it."""
    machine, query = machine_of(request), request.query_params
    name = query.get("capture", "")
    data = actions_of(request).waveform(machine, name, request.state.user)
    definition, channels = definition_of(machine), waveform_channels(machine)
    if not (channels and definition):
        return _response([])
    channel = chosen_channel(request, machine)
    try:
        described = read_description(io.BytesIO(data))
        samples, _ = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)
        if described is None or not len(samples):
            raise ValueError("it holds no described samples")
        signals = np.array([samples[:, described.names.index(each)] for each in channels])
        unit = described.units[described.names.index(channel)]
    except (ValueError, IndexError, soundfile.LibsndfileError) as error:
        raise InputError(f"{name} cannot be drawn: {error}") from error
    with console_of(request).database.read() as db:
        taken = measurements.snapshots(db, "machine = ? AND capture = ?", machine.id, name)
        sent = measurements.read_spectra(db, taken[0]) if taken else None
    # At the baseline's resolution, or the two floors of noise could not be compared.
    rate, seconds = described.sample_rate, definition.window_seconds()
    rpm = sent.rpm if sent else None
    spectra = detailed_spectra(definition, signals, rate, rpm, seconds=seconds)
    suspect = PartFault(query.get("fault", ""), query["part"]) if "part" in query else None
    found = spectrum_charts(definition, spectra, channel, _baseline(machine, sent), suspect)
    shape = waveform_chart(signals[channels.index(channel)], rate, channel, unit)
    return _response([shape, *_widened(found)])


def chosen_range(request: Request) -> str:
    name = request.query_params.get("range", "")
    return name if name in RANGES else "week"


def chosen_period(
    request: Request, db: sqlite3.Connection, machine: Watched
) -> tuple[float, float]:
    zoom = _zoom(request)
    return measurements.reach(db, machine.id, *zoom) if zoom else _whole_range(request, db, machine)


def chosen_channel(request: Request, machine: Watched) -> str:
    """The one asked for, or else the one that an active alarm names."""
    channels = waveform_channels(machine)
    alarmed = (event.evidence.get("channel") for event in _active(machine))
    wishes = [request.query_params.get("channel"), *alarmed]
    return next((str(name) for name in wishes if name in channels), channels[0] if channels else "")


def definition_of(machine: Watched) -> Machine | None:
    return machine.description.definition if machine.description else None


def waveform_channels(machine: Watched) -> list[str]:
    definition = definition_of(machine)
    if not definition or definition.kind != "waveform":
        return []
    return [definition.channels[i].name for i in definition.indices("waveform")]


def twins_of(request: Request, machine: Watched) -> Iterator[Watched]:
    """Those on its own gateway come first."""
    own, others = definition_of(machine), console_of(request).fleet.in_service()
    for other in sorted(others, key=lambda m: (m.device != machine.device, m.name, m.device)):
        theirs = definition_of(other)
        if own and theirs and other is not machine and are_twins(own, theirs):
            yield other


def zone_of(request: Request) -> tzinfo:
    """The browser's time zone. A link cannot send a header, so figures.js puts it in the query."""
    name = request.query_params.get("zone") or request.headers.get("x-time-zone", "UTC")
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return UTC


def _whole_range(request: Request, db: sqlite3.Connection, machine: Watched) -> tuple[float, float]:
    """It ends at the last trend, so that a silent machine's last days stay in view."""
    (last,) = db.execute("SELECT max(time) FROM trends WHERE machine = ?", (machine.id,)).fetchone()
    end = float(last or time.time())
    return end - RANGES[chosen_range(request)], end


def _zoom(request: Request) -> tuple[float, float] | None:
    if "from" not in request.query_params:
        return None
    try:
        start, end = (float(request.query_params.get(name, "")) for name in ("from", "to"))
    except ValueError:
        start = end = math.nan
    if not 0 <= start <= end <= LATEST_TIME:
        raise InputError("from and to must be seconds since 1970, the earlier first")
    return start, end


def _response(found: Sequence[Chart]) -> Response:
    return Response(encode(found), media_type="application/json")


def _widened(found: Sequence[Chart]) -> list[Chart]:
    return [replace(chart, wide=True) for chart in found]


def _active(machine: Watched) -> list[Event]:
    return [alarm.event for alarm in machine.state.alarms] if machine.state else []


def _timeline(
    db: sqlite3.Connection,
    machine: Watched,
    period: tuple[float, float],
    wanted: Container[Quantity] | None,
    marks: Sequence[Mark] = (),
) -> Timeline:
    trends = measurements.read_trends(db, machine.id, *period, wanted)
    return Timeline(trends, "local", "report", marks)


def _marks(request: Request, db: sqlite3.Connection, machine: Watched, since: float) -> list[Mark]:
    """Past MOST_MARKS, the least severe are left out."""
    _, until = _zoom(request) or (since, math.inf)
    raises = alarm_history.entries(
        db,
        "device = ? AND machine = ? AND change = 'raise' AND time BETWEEN ? AND ?"
        " ORDER BY json_extract(CAST(event AS TEXT), '$.level') DESC, time DESC LIMIT ?",
        (machine.device, machine.name, since, until, MOST_MARKS),
    )
    return [
        Mark(entry.time, e.severity, f"{e.severity}: {wording.headline(e.alarm, e.evidence)}")
        for entry in raises
        if (e := entry.event)
    ]


def _trends(
    request: Request,
    db: sqlite3.Connection,
    machine: Watched,
    wanted: Container[Quantity] | None = None,
) -> MachineTrends:
    period = chosen_period(request, db, machine)
    timeline = _timeline(db, machine, period, wanted, _marks(request, db, machine, period[0]))
    if (described := machine.description) is None:
        return MachineTrends(timeline, None, {}, {})
    since = measurements.model_since(db, machine.id, described.model, period[0])
    return MachineTrends(timeline, described.definition, described.limits, described.ranges, since)


def _twins(request: Request, db: sqlite3.Connection, machine: Watched) -> list[Chart]:
    twins, definition = list(islice(twins_of(request, machine), MOST_TWINS)), definition_of(machine)
    if not (twins and definition):
        return []
    names = [each.name for each in (machine, *twins)]
    named = {
        each.name if names.count(each.name) == 1 else f"{each.name} on {each.device}": each
        for each in (machine, *twins)
    }
    period, wanted = chosen_period(request, db, machine), {HEALTH, *compared_values(definition)}
    timelines = {name: _timeline(db, each, period, wanted) for name, each in named.items()}
    latest = {name: found for name, each in named.items() if (found := _latest(db, each))}
    spectra = []
    if (own := next(iter(named))) in latest:
        twins_spectra = {name: each for name, (_, each) in latest.items() if name != own}
        channel, taken = chosen_channel(request, machine), latest[own][1]
        spectra = spectrum_charts(definition, taken, channel, twins=twins_spectra)
    dates = "; ".join(f"{name} {_moment(request, at)}" for name, (at, _) in latest.items())
    for chart in spectra:
        chart.traces[0].name, chart.note = own, f"{chart.note} Taken: {dates}."
    return [*spectra, *twin_charts(definition, timelines)]


def _latest(db: sqlite3.Connection, machine: Watched) -> tuple[float, Spectra] | None:
    found = measurements.snapshots(db, "machine = ? ORDER BY time DESC LIMIT 1", machine.id)
    return (found[0].time, measurements.read_spectra(db, found[0])) if found else None


def _baseline(machine: Watched, spectra: Spectra | None) -> Spectra | None:
    """A gateway of the first release sent its one baseline in its description."""
    if spectra and spectra.baseline:
        return spectra.healthy()
    return machine.description.baseline_spectra if machine.description else None


def _latest_spectra(request: Request, db: sqlite3.Connection, machine: Watched) -> list[Chart]:
    definition, latest = definition_of(machine), _latest(db, machine)
    if not (definition and latest):
        return []
    taken, spectra = latest
    channel, suspect = chosen_channel(request, machine), wording.suspect(_active(machine))
    found = spectrum_charts(definition, spectra, channel, _baseline(machine, spectra), suspect)
    return [replace(chart, title=f"{chart.title} · {_moment(request, taken)}") for chart in found]


def _waterfall(request: Request, db: sqlite3.Connection, machine: Watched) -> list[Chart]:
    since, _ = _whole_range(request, db, machine)
    found = measurements.snapshots(db, "machine = ? AND time >= ? ORDER BY time", machine.id, since)
    picks = np.linspace(0, len(found) - 1, min(len(found), WATERFALL_ROWS)).round().astype(int)
    history = [
        (_moment(request, found[i].time), measurements.read_spectra(db, found[i])) for i in picks
    ]
    chart = waterfall_chart(history, chosen_channel(request, machine))
    return [chart] if chart else []


def _moment(request: Request, unix_seconds: float) -> str:
    return f"{datetime.fromtimestamp(unix_seconds, zone_of(request)):%Y-%m-%d %H:%M:%S}"
