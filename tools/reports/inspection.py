"""An inspection as a page with plots."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gearwarden.models.diagnosis.diagnose import diagnose
from gearwarden.models.diagnosis.results import Curve as Evidence
from gearwarden.models.machine.description import Machine
from gearwarden.models.machine.lines import PartFault
from gearwarden.models.measure.spectra import detailed_spectra
from gearwarden.models.measure.velocity import ZONE_MEANINGS
from gearwarden.tools.analysis.inspection import Inspection, Part
from gearwarden.tools.analysis.inspection_text import (
    BLIND_SPOTS,
    GEARS,
    details,
    gear_table,
    level_words,
    no_finding,
    summary,
)
from gearwarden.tools.charts.chart import Curve, CurveChart, rounded
from gearwarden.tools.charts.page import Banner, Bullets, Section, Table, write_page
from gearwarden.tools.charts.signals import spectrum_charts, waveform_chart

# A spectrum's segment holds this many turns of the slowest shaft, to part its sidebands. In a
# longer one the speed's wander would smear the high lines.
SEGMENT_TURNS = 8
LEAST_SEGMENT_SECONDS = 1.0


def write_plots(
    path: Path,
    machine: Machine,
    inspection: Inspection,
    part: Part,
    baseline: Mapping[str, float] | None,
) -> None:
    sections = [Section("", [*banners(inspection), summary(inspection)])]
    levels = [f"{level.channel}: {level_words(level)}" for level in inspection.levels]
    lists = {"Unclear": inspection.unclear, BLIND_SPOTS: inspection.limits, "Levels": levels}
    sections += [Section(heading, [Bullets(lines)]) for heading, lines in lists.items() if lines]
    header, *rows = gear_table(machine, inspection)
    if rows:
        sections.append(Section(GEARS, [Table(header, rows)]))

    rate = inspection.sample_rate
    if curves := diagnose(machine, part.stretches, rate, baseline, curves=True).curves:
        sections.append(Section(f"Evidence, from {part.place}", [*map(_chart, curves)]))
    samples = max((stretch.samples for stretch in part.stretches), key=lambda x: x.size)
    rpm = inspection.rpm or machine.rpm
    turn = 60 / rpm / min(machine.shaft_orders().values()) if rpm else 0.0
    seconds = max(LEAST_SEGMENT_SECONDS, SEGMENT_TURNS * turn)
    spectra = detailed_spectra(machine, samples, rate, inspection.rpm, seconds=seconds)
    suspect = next((PartFault(found.fault, found.part) for found in inspection.findings), None)
    for name, unit, row in zip(spectra.channels, spectra.units, samples, strict=True):
        waveform = waveform_chart(row - row.mean(), rate, name, unit)
        charts = spectrum_charts(machine, spectra, name, suspect=suspect)
        sections.append(Section(name, [waveform, *charts]))
    write_page(path, f"Inspection of {machine.name}", sections, Path(inspection.recording).name)


def banners(inspection: Inspection) -> list[Banner]:
    """Worst first, and never green: with no baseline, finding nothing does not prove health."""
    found = [
        Banner("warning", finding.message, f"{finding.advice} {details(finding, inspection)}")
        for finding in inspection.findings
    ]
    if not found:
        caution = "That is no all-clear: some damage shows only against a baseline."
        found = [Banner("neutral", no_finding(inspection), caution)]
    rough = [level for level in inspection.levels if level.zone in ("C", "D")]
    if worst := max(rough, key=lambda level: level.velocity_mm_s or 0, default=None):
        headline = f"Vibration in zone {worst.zone}: {ZONE_MEANINGS[str(worst.zone)]}."
        detail = f"{worst.channel}: {level_words(worst)}."
        found.insert(0, Banner("danger" if worst.zone == "D" else "warning", headline, detail))
    return found


def _chart(evidence: Evidence) -> CurveChart:
    return CurveChart(
        title=evidence.title,
        curves=[Curve(evidence.y_label, rounded(np.array(evidence.values), 4))],
        step=evidence.step,
        x_label=evidence.x_label,
        y_label=evidence.y_label,
        marks={name: list(map(float, places)) for name, places in evidence.marks.items()},
    )
