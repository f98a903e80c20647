"""Charts of the signal itself: spectrum, envelope spectrum, waterfall and waveform."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from gearwarden.models.arrays import Float64s, Floats
from gearwarden.models.diagnosis.gears import wheels
from gearwarden.models.diagnosis.shafts import PATTERNS
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.spectra import cursors
from gearwarden.models.spectra import Spectra
from gearwarden.tools.charts.figure import BLUE, GREY, PALETTE, Figure, axis, rounded

HEIGHT = 310
HARMONICS = 3
BLAMED_HARMONICS = 10
SIDEBANDS = 2
MOST_FAMILIES = 120
SHOWN_BEARING_LINES = 4  # the rest wait in the legend
WAVEFORM_POINTS = 60_000
CURSOR_COLOURS = (*PALETTE[1:-1], "#a0356b", "#2f7d4f", "#5a4fcf", "#66788a")

Line = tuple[float, str]  # its frequency, and what it is


def channel_figures(
    machine: Machine,
    spectra: Spectra,
    channel: str,
    baseline: Spectra | None = None,
    suspect: tuple[str, str] | None = None,
) -> list[Figure]:
    """One channel's spectrum and envelope spectrum, over the baseline's and with cursors.

    Given a `suspect` fault and its part, the cursors that are on at first are the suspect's.
    """
    levels, envelope = _curves(spectra, channel)
    healthy, healthy_envelope = _curves(baseline, channel)
    unit = dict(zip(spectra.channels, spectra.units, strict=False)).get(channel) or "unit"
    blamed = _blamed(machine, *suspect) if suspect else set()
    shafts, meshes, sidebands, bearings = _families(machine, spectra.rpm, channel, set())
    # The envelope spans so few hertz that a longer series does not crowd it.
    long_shafts, *_, long_bearings = _families(machine, spectra.rpm, channel, blamed)
    envelope_families = long_shafts | long_bearings
    label = "baseline"
    if baseline and baseline.rpm and spectra.rpm and abs(baseline.rpm / spectra.rpm - 1) > 0.02:
        label = f"baseline, at {baseline.rpm:.0f} rpm"
    first_bearings = dict(list(bearings.items())[:SHOWN_BEARING_LINES])
    spectrum = _spectrum_figure(
        f"Spectrum, {channel}",
        f"{unit} RMS",
        {label: healthy, "measured": levels},
        shafts | bearings | meshes | sidebands,  # so that a family has one colour in both charts
        shown={*list(shafts)[:1], *meshes, *blamed.intersection(shafts)},
    )
    demodulated = _spectrum_figure(
        f"Envelope spectrum, {channel}",
        "× mean envelope",
        {label: healthy_envelope, "measured": envelope},
        envelope_families,
        shown=blamed.intersection(envelope_families) or {*shafts, *first_bearings},
    )
    return [spectrum, demodulated]


def waterfall_figure(labels: Sequence[str], history: Sequence[Spectra], channel: str) -> Figure:
    """A row for each of `history`, oldest at the bottom."""
    curves = [_curves(spectra, channel)[0] for spectra in history]
    hz = curves[-1][0]
    blank = np.full(len(hz), np.nan)
    rows = np.array([np.interp(hz, x, y, right=np.nan) if len(x) else blank for x, y in curves])
    known = rows[np.isfinite(rows)]
    low, high = np.percentile(known, [3, 99.8]) if len(known) else (0, 1)
    heat = {
        "type": "heatmap",
        "x": rounded(hz),
        "z": rows.round(1),
        "zmin": float(low),
        "zmax": float(high),
        "colorscale": "Viridis",
        "colorbar": {"title": {"text": "dB"}, "thickness": 10, "outlinewidth": 0},
        "hovertemplate": "%{x:.0f} Hz, %{z:.1f} dB<extra></extra>",
    }
    ticks = sorted({round(i) for i in np.linspace(0, len(labels) - 1, 7)})
    shown = [labels[i].replace(" ", "\n") if ":" in labels[i] else labels[i] for i in ticks]
    layout = {
        "title": {"text": f"Waterfall, {channel}"},
        "height": HEIGHT + 40,
        "xaxis": axis("Hz", showgrid=False, exponentformat="none"),
        "yaxis": axis("", tickvals=ticks, ticktext=shown, showgrid=False),
    }
    return {"data": [heat], "layout": layout}


def waveform_figure(samples: Floats, rate: float, channel: str, unit: str) -> Figure:
    """One channel. A long signal keeps each stretch's extremes, so that no impact is lost."""
    stride = -(-2 * len(samples) // WAVEFORM_POINTS) if len(samples) > WAVEFORM_POINTS else 1
    shown = samples.astype(np.float64)
    if stride > 1:
        starts = np.arange(0, len(shown), stride)
        extremes = np.fmin.reduceat(shown, starts), np.fmax.reduceat(shown, starts)
        shown = np.column_stack(extremes).ravel()
    trace = {
        "y": rounded(shown),
        "x0": 0,
        "dx": (stride / 2 if stride > 1 else 1) / rate,
        "mode": "lines",
        "line": {"color": BLUE, "width": 0.8},
        "hovertemplate": "%{x:.4f} s, %{y:.4~g}<extra></extra>",
    }
    layout = {
        "title": {"text": f"Waveform, {channel}"},
        "height": HEIGHT - 30,
        "xaxis": axis("seconds"),
        "yaxis": axis(unit),
    }
    return {"data": [trace], "layout": layout}


def _curves(spectra: Spectra | None, channel: str) -> list[tuple[Float64s, Float64s]]:
    """Frequencies and levels of the spectrum and of the envelope spectrum; empty if absent."""
    pair = spectra and spectra.of(channel)
    if not pair:
        return [(np.zeros(0), np.zeros(0))] * 2
    return [(s.floor_hz(), 20 * np.log10(s.highest_near(s.floor_hz()) + 1e-15)) for s in pair]


def _blamed(machine: Machine, fault: str, part: str) -> set[str]:
    """The legend entries in which this fault would show."""
    if fault in PATTERNS:
        return {f"shaft {part}"}
    shafts = {f"shaft {wheel.shaft}" for wheel in wheels(machine) if wheel.name == part}
    return {f"{part} {fault.replace('_', ' ')}", *shafts}


def _families(
    machine: Machine, rpm: float | None, channel: str, blamed: set[str]
) -> list[dict[str, list[Line]]]:
    """The lines of the shafts, the meshes, their sidebands and the bearings, by legend entry."""
    found = cursors(machine, rpm)
    shafts, meshes, bearings = (
        {
            cursor.name: [
                (n * cursor.hz, f"{n}× {cursor.name}")
                for n in range(1, 1 + (BLAMED_HARMONICS if cursor.name in blamed else HARMONICS))
            ]
            for cursor, line in zip(found, machine.lines(), strict=False)
            if line.kind == kind
        }
        for kind in ("shaft", "mesh", "bearing")
    )
    turning = dict(
        zip(machine.shaft_orders(), (lines[0][0] for lines in shafts.values()), strict=False)
    )
    sidebands = {
        f"sidebands {pair.name}, {wheel.side} wheel": [
            (hz + k * turning[wheel.shaft], f"{name} {k:+}× shaft {wheel.shaft}")
            for hz, name in lines
            for k in range(-SIDEBANDS, SIDEBANDS + 1)
            if k
        ]
        for pair, lines in zip(machine.gear_pairs, meshes.values(), strict=False)
        for wheel in wheels(machine)
        if wheel.pair == pair.name
    }
    near = tuple(f"{b.name} " for b in machine.bearings if channel in b.channels)
    nearest_first = dict(sorted(bearings.items(), key=lambda item: not item[0].startswith(near)))
    return [shafts, meshes, sidebands, nearest_first]


def _spectrum_figure(
    title: str,
    unit: str,
    curves: dict[str, tuple[Float64s, Float64s]],
    families: dict[str, list[Line]],
    shown: set[str],
) -> Figure:
    traces: list[dict[str, Any]] = [
        {
            "name": name,
            "x": rounded(hz),
            "y": levels,
            "mode": "lines",
            "line": {"color": colour, "width": 1.3},
            "hovertemplate": "%{x:.1f} Hz, %{y:.1f} dB",
        }
        for (name, (hz, levels)), colour in zip(curves.items(), (GREY, BLUE), strict=True)
        if len(hz)
    ]
    top = float(curves["measured"][0].max(initial=1))
    for (name, lines), colour in zip(list(families.items())[:MOST_FAMILIES], cycle(CURSOR_COLOURS)):
        visible = [(hz, text) for hz, text in lines if 0 < hz <= top]
        traces.append(
            {
                "name": name,
                "x": [x for hz, _ in visible for x in (round(hz, 2), round(hz, 2), None)],
                "y": [0, 1, None] * len(visible),
                "text": [f"{text}: {hz:.1f} Hz" for hz, text in visible for _ in range(3)],
                "yaxis": "y2",
                "mode": "lines+markers",
                "marker": {"size": [0, 7, 0] * len(visible), "opacity": 1, "line": {"width": 0}},
                "line": {"color": colour, "width": 1, "dash": "dot"},
                "cliponaxis": False,
                "hoverinfo": "text",
                "visible": name in shown,
            }
        )
    layout = {
        "title": {"text": title},
        "height": HEIGHT,
        "meta": {"buttons": True, "linearUnit": unit},
        "xaxis": axis("Hz", range=[0, top], showgrid=False, exponentformat="none"),
        "yaxis": axis(f"dB re 1 {unit}"),
        "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
    }
    return {"data": traces, "layout": layout}
