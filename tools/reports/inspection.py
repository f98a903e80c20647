"""An inspection as a page with plots."""

from collections.abc import Mapping
from pathlib import Path

from gearwarden.models.diagnosis.diagnose import diagnose
from gearwarden.models.diagnosis.results import Curve
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.spectra import compute_spectra
from gearwarden.tools.analysis.inspection import Inspection, Part
from gearwarden.tools.analysis.inspection_text import (
    BLIND_SPOTS,
    GEARS,
    details,
    gear_table,
    level_words,
    no_finding,
    summary,
    too_rough,
)
from gearwarden.tools.charts.figure import BLUE, PALETTE, Figure, axis

SPECTRUM_POINTS = 4096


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
        Verdict("warning", finding.message, f"{finding.advice} {details(finding, inspection)}")
        for finding in inspection.findings
    ]
    calm = not (inspection.unclear or inspection.limits or too_rough(inspection))
    nothing = Verdict("good" if calm else "info", no_finding(inspection))
    sections = [Section("", [*(verdicts or [nothing]), summary(inspection)])]
    levels = [f"{level.channel}: {level_words(level)}" for level in inspection.levels]
    lists = {"Unclear": inspection.unclear, BLIND_SPOTS: inspection.limits, "Levels": levels}
    sections += [Section(heading, [Bullets(lines)]) for heading, lines in lists.items() if lines]
    header, *rows = gear_table(machine, inspection)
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
