"""The figures of the machine and alarm pages."""

import io
import sqlite3
import time
from datetime import UTC, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import soundfile
from starlette.requests import Request
from starlette.responses import Response

from gearwarden.agent.protocol.waveform_file import read_description
from gearwarden.models.errors import InputError
from gearwarden.models.measure.spectra import compute_spectra
from gearwarden.tools.charts import wording
from gearwarden.tools.charts.figure import Figure, drawable, encode
from gearwarden.tools.charts.machine_trends import (
    SCORERS_NOTE,
    TRI_CAVEAT,
    MachineTrends,
    gear_rows,
)
from gearwarden.tools.charts.signals import channel_figures, waterfall_figure, waveform_figure
from gearwarden.tools.charts.trend import MOST_MARKS, Mark, Timeline
from gearwarden.tools.console import alarm_history, measurements
from gearwarden.tools.console.database import DAY
from gearwarden.tools.console.fleet import Watched
from gearwarden.tools.console.web import actions_of, console_of, machine_of

RANGES = {"hour": 3600, "day": DAY, "week": 7 * DAY, "month": 31 * DAY, "year": 366 * DAY}
TABS = ("overview", "trends", "scorers", "spectra")
WATERFALL_ROWS = 80
FINE_POINTS = 4096


def chosen_range(request: Request) -> str:
    name = request.query_params.get("range", "")
    return name if name in RANGES else "week"


def range_start(request: Request, db: sqlite3.Connection, machine: Watched) -> float:
    """Counted back from the last trend, so that a silent machine's last days stay in view."""
    (last,) = db.execute("SELECT max(time) FROM trends WHERE machine = ?", (machine.id,)).fetchone()
    return float(last or time.time()) - RANGES[chosen_range(request)]


def waveform_channels(machine: Watched) -> list[str]:
    definition = machine.description and machine.description.definition
    if not definition or definition.kind != "waveform":
        return []
    return [definition.channels[i].name for i in definition.indices("waveform")]


def page_values(request: Request, db: sqlite3.Connection, machine: Watched) -> dict[str, Any]:
    """What figures.html needs."""
    definition = machine.description and machine.description.definition
    channels = waveform_channels(machine)
    latest = measurements.latest_numbers(db, machine.id)
    return {
        "tabs": [name for name in TABS if channels or name != "spectra"],
        "ranges": RANGES,
        "range": chosen_range(request),
        "channels": channels,
        "channel": chosen_channel(request, machine),
        "captures": measurements.snapshots(
            db, "machine = ? AND capture IS NOT NULL ORDER BY time DESC LIMIT 20", machine.id
        ),
        "stamp": measurements.stamp(db, machine.id),
        "gears": gear_rows(definition, latest) if definition else [],
        "scorers_note": SCORERS_NOTE,
        "tri_caveat": TRI_CAVEAT,
    }


def charts(request: Request) -> Response:
    machine, tab = machine_of(request), request.query_params.get("tab")
    with console_of(request).database.read() as db:
        since = range_start(request, db, machine)
        if tab == "spectra":
            wide = _spectra(request, db, machine) + _waterfall(request, db, machine, since)
            return _figures([], wide)
        trends = _trends(db, machine, since)
        if tab == "trends":
            return _figures(trends.measurements())
        if tab == "scorers":
            return _figures(trends.scorers() + trends.control_charts())
        return _figures(trends.overview() + _spectra(request, db, machine))


def waveform(request: Request) -> Response:
    """A capture's own charts. Asked for by POST, since the gateway may have to send it."""
    machine, name = machine_of(request), request.query_params.get("capture", "")
    data = actions_of(request).waveform(machine, name, request.state.user)
    channels = waveform_channels(machine)
    if not (channels and machine.description):
        return _figures([])
    channel, definition = chosen_channel(request, machine), machine.description.definition
    try:
        described = read_description(io.BytesIO(data))
        samples, _ = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)
        if described is None or not len(samples):
            raise ValueError("it holds no described samples")
        signals = np.array([samples[:, described.names.index(each)] for each in channels])
        unit = described.units[described.names.index(channel)]
    except (ValueError, IndexError, soundfile.LibsndfileError) as error:
        raise InputError(f"{name} cannot be drawn: {error}") from error
    rate = described.sample_rate
    with console_of(request).database.read() as db:
        taken = measurements.snapshots(db, "machine = ? AND capture = ?", machine.id, name)
        coarse = measurements.read_spectra(db, taken[0]) if taken else None
    fine = compute_spectra(definition, signals, rate, coarse.rpm if coarse else None)
    query = request.query_params
    suspect = (query.get("fault", ""), query["part"]) if "part" in query else None
    detailed = channel_figures(definition, fine, channel, suspect=suspect)
    for figure in detailed:
        figure["layout"]["title"]["text"] += ", of the whole waveform"
    baseline = machine.description.baseline_spectra
    compared = channel_figures(definition, coarse, channel, baseline, suspect) if coarse else []
    shape = waveform_figure(signals[channels.index(channel)], rate, channel, unit)
    return _figures(compared, [shape], detailed)


def _figures(
    half: list[Figure], above: list[Figure] | None = None, below: list[Figure] | None = None
) -> Response:
    """`half` stand two to a row; the others take the whole width."""
    groups = ((above, True), (half, False), (below, True))
    listed = [{"wide": wide, **drawable(f)} for figures, wide in groups for f in figures or ()]
    return Response(encode(listed), media_type="application/json")


def _trends(db: sqlite3.Connection, machine: Watched, since: float) -> MachineTrends:
    raises = alarm_history.entries(
        db,
        "device = ? AND machine = ? AND change = 'raise' AND time >= ? ORDER BY time DESC LIMIT ?",
        (machine.device, machine.name, since, MOST_MARKS),
    )
    marks = [
        Mark(entry.time, entry.event.severity, f"{entry.event.severity}: {entry.event.alarm[:80]}")
        for entry in raises
        if entry.event
    ]
    timeline = Timeline(measurements.read_trends(db, machine.id, since), "local", marks)
    if (described := machine.description) is None:
        return MachineTrends(timeline, None, {})
    judged_since = measurements.model_since(db, machine.id, described.model, since)
    return MachineTrends(timeline, described.definition, described.limits, judged_since)


def _spectra(request: Request, db: sqlite3.Connection, machine: Watched) -> list[Figure]:
    latest = measurements.snapshots(db, "machine = ? ORDER BY time DESC LIMIT 1", machine.id)
    if not (latest and machine.description and waveform_channels(machine)):
        return []
    described, spectra = machine.description, measurements.read_spectra(db, latest[0])
    channel = chosen_channel(request, machine)
    suspect = wording.suspect(a.event for a in machine.state.alarms) if machine.state else None
    baseline = described.baseline_spectra
    figures = channel_figures(described.definition, spectra, channel, baseline, suspect)
    for figure in figures:
        figure["layout"]["title"]["text"] += f" · {_moment(request, latest[0].time)}"
    return figures


def _waterfall(
    request: Request, db: sqlite3.Connection, machine: Watched, since: float
) -> list[Figure]:
    found = measurements.snapshots(db, "machine = ? AND time >= ? ORDER BY time", machine.id, since)
    if len(found) < 2 or not waveform_channels(machine):
        return []
    picks = np.linspace(0, len(found) - 1, min(len(found), WATERFALL_ROWS)).round().astype(int)
    labels = [_moment(request, found[i].time) for i in picks]
    history = [measurements.read_spectra(db, found[i]) for i in picks]
    return [waterfall_figure(labels, history, chosen_channel(request, machine))]


def chosen_channel(request: Request, machine: Watched) -> str:
    """The one asked for, or else the one that an active alarm names."""
    channels = waveform_channels(machine)
    alarmed = (
        [a.event.evidence.get("channel") for a in machine.state.alarms] if machine.state else []
    )
    wishes = [request.query_params.get("channel"), *alarmed]
    return next((str(name) for name in wishes if name in channels), channels[0] if channels else "")


def _moment(request: Request, unix_seconds: float) -> str:
    zone: tzinfo
    try:
        zone = ZoneInfo(request.headers.get("x-time-zone", "UTC"))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        zone = UTC
    return f"{datetime.fromtimestamp(unix_seconds, zone):%Y-%m-%d %H:%M:%S}"
