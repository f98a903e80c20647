"""An inspection in words, for the terminal and for a page with plots."""

import textwrap
from collections.abc import Mapping
from pathlib import Path

from gearwarden.models.diagnosis.diagnose import diagnose
from gearwarden.models.diagnosis.gears import wheels
from gearwarden.models.diagnosis.results import Curve
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.spectra import compute_spectra
from gearwarden.models.measure.velocity import ZONE_MEANINGS
from gearwarden.tools.analysis.inspection import Inspection, Level, Part, Sighting
from gearwarden.tools.charts.figure import BLUE, PALETTE, Figure, axis

WIDTH = 100
SPEED_SOURCES = {
    "nominal": "as given; the signal does not confirm it",
    "spectrum": "measured from the spectrum",
    "sensor": "from the speed sensor",
}
GEAR_COLUMNS = {
    "fm0": "FM0",
    "fm4": "FM4",
    "m6a": "M6A",
    "na4_star": "NA4*",
    "sideband_ratio": "sidebands",
}
SPECTRUM_POINTS = 4096
BLIND_SPOTS = "What this cannot show"
GEARS = "Gears (sound teeth give an FM4 near 3 and an M6A near 15)"


def describe(machine: Machine, inspection: Inspection) -> list[str]:
    lines = [_summary(inspection), ""]
    for number, finding in enumerate(inspection.findings, 1):
        text = f"{finding.message} {_where(finding, inspection)}{finding.advice}"
        lines += _wrap(text, f"{number}. ")
    if not inspection.findings:
        lines += _wrap(_no_finding(machine, inspection), "")
    for heading, sentences in ("Unclear", inspection.unclear), (BLIND_SPOTS, inspection.limits):
        if sentences:
            lines += ["", f"{heading}:", *(line for s in sentences for line in _wrap(s, "  - "))]
    if inspection.levels:
        lines += ["", "Highest levels:" if inspection.parts > 1 else "Levels:"]
        lines += [f"  {level.channel}: {_level(level)}" for level in inspection.levels]
    header, *rows = _gear_table(machine, inspection)
    if rows:
        widths = [max(len(row[i]) for row in [header, *rows]) for i in range(len(header))]
        lines += ["", f"{GEARS}:"]
        lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in [header, *rows]]
    return lines


def write_plots(
    path: Path,
    machine: Machine,
    inspection: Inspection,
    part: Part,
    baseline: Mapping[str, float] | None,
) -> None:
    from gearwarden.tools.charts.page import Bullets, Section, Table, Verdict, write_page
    from gearwarden.tools.charts.signals import channel_figures, waveform_figure

    verdicts = [
        Verdict("warning", finding.message, _where(finding, inspection) + finding.advice)
        for finding in inspection.findings
    ]
    calm = not (inspection.unclear or inspection.limits or _too_rough(inspection))
    nothing = Verdict("good" if calm else "info", _no_finding(machine, inspection))
    sections = [Section("", [*(verdicts or [nothing]), _summary(inspection)])]
    levels = [f"{level.channel}: {_level(level)}" for level in inspection.levels]
    lists = {"Unclear": inspection.unclear, BLIND_SPOTS: inspection.limits, "Levels": levels}
    sections += [Section(heading, [Bullets(lines)]) for heading, lines in lists.items() if lines]
    header, *rows = _gear_table(machine, inspection)
    if rows:
        sections.append(Section(GEARS, [Table(header, rows)]))

    rate = inspection.sample_rate
    if curves := diagnose(machine, part.stretches, rate, baseline, curves=True).curves:
        sections.append(Section(f"Evidence, from {part.place}", [*map(_figure, curves)]))
    samples = max((stretch.samples for stretch in part.stretches), key=lambda x: x.size)
    spectra = compute_spectra(machine, samples, rate, inspection.rpm)
    suspect = next(((finding.fault, finding.part) for finding in inspection.findings), None)
    for name, unit, row in zip(spectra.channels, spectra.units, samples, strict=True):
        waveform = waveform_figure(row - row.mean(), rate, name, unit)
        figures = channel_figures(machine, spectra, name, suspect=suspect)
        sections.append(Section(name, [waveform, *figures]))
    write_page(path, f"Inspection of {machine.name}", sections, Path(inspection.recording).name)


def _summary(inspection: Inspection) -> str:
    parts = f" in {inspection.parts:,} parts" if inspection.parts > 1 else ""
    text = (
        f"{inspection.machine}: {inspection.seconds:,.1f} s at {inspection.sample_rate:,.6g} Hz"
        f"{parts}"
    )
    if inspection.rpm is None:
        return f"{text}."
    return f"{text}, {inspection.rpm:,.1f} rpm ({SPEED_SOURCES[inspection.speed_from]})."


def _no_finding(machine: Machine, inspection: Inspection) -> str:
    if inspection.rpm is None or not inspection.levels:
        return "No diagnosis could be made."
    text = "No fault can be named."
    if _too_rough(inspection):
        text += " But the vibration is too high for long-term running."
    if not machine.bearings:
        text += " No bearing was examined, since the machine file has no [[bearing]]."
    return text


def _too_rough(inspection: Inspection) -> bool:
    return any(level.zone in ("C", "D") for level in inspection.levels)


def _where(finding: Sighting, inspection: Inspection) -> str:
    if inspection.parts == 1:
        return ""
    return (
        f"Seen in {finding.parts:,} of {inspection.parts:,} parts, first at {finding.first_seen} "
        f"and last at {finding.last_seen}. "
    )


def _level(level: Level) -> str:
    text = f"{level.rms:.3g} {level.unit}".rstrip() + " RMS"
    if level.velocity_band_hz:
        low, high = level.velocity_band_hz
        text += f", {level.velocity_mm_s:.3g} mm/s over {low:g}-{high:g} Hz"
    if level.zone:
        text += f", ISO 20816-3 zone {level.zone} ({ZONE_MEANINGS[level.zone]})"
    return text


def _gear_table(machine: Machine, inspection: Inspection) -> list[list[str]]:
    """A header, then each wheel on the channel where its FM4 is highest."""
    metrics = inspection.metrics
    columns = [key for key in GEAR_COLUMNS if any(name.endswith(f".{key}") for name in metrics)]
    rows = [["wheel", "teeth", "channel", *(GEAR_COLUMNS[key] for key in columns)]]
    for wheel in wheels(machine):
        names = [c.name for c in machine.channels if wheel.metric(c.name, "fm4") in metrics]
        if names:
            name = max(names, key=lambda name: metrics[wheel.metric(name, "fm4")])
            values = (metrics.get(wheel.metric(name, key)) for key in columns)
            cells = ("-" if value is None else f"{value:,.2f}" for value in values)
            rows.append([wheel.name, str(wheel.teeth), name, *cells])
    return rows


def _wrap(text: str, lead: str) -> list[str]:
    return textwrap.wrap(
        text, WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False
    )


def _figure(curve: Curve) -> Figure:
    low, high = min(curve.values), max(curve.values)
    end = curve.step * len(curve.values)
    marks = [
        {
            "name": name,
            "x": [x for place in places if place < end for x in (place, place, None)],
            "y": [low, high, None] * len(places),
            "mode": "lines",
            "line": {"color": colour, "width": 1, "dash": "dot"},
        }
        for (name, places), colour in zip(curve.marks.items(), PALETTE[1:], strict=False)
    ]
    trace = {
        "name": "measured",
        "x0": 0,
        "dx": curve.step,
        "y": [float(f"{value:.4g}") for value in curve.values],
        "mode": "lines",
        "line": {"color": BLUE, "width": 1.2},
    }
    layout = {
        "title": {"text": curve.title},
        "height": 340,
        "showlegend": bool(marks),
        "xaxis": axis(curve.x_label, range=[0, end], showgrid=not marks),
        "yaxis": axis(curve.y_label),
    }
    return {"data": [trace, *marks], "layout": layout}
