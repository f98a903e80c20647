"""An inspection in words."""

import textwrap

from gearwarden.models.diagnosis.gears import wheels
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.velocity import ZONE_MEANINGS
from gearwarden.tools.analysis.inspection import Inspection, Level, Sighting

WIDTH = 100
SPEED_SOURCES = {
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
BLIND_SPOTS = "What this cannot show"
GEARS = "Gears (sound teeth give an FM4 near 3 and an M6A near 15)"


def describe(machine: Machine, inspection: Inspection, verbose: bool = False) -> list[str]:
    lines = [summary(inspection), ""]
    for number, finding in enumerate(inspection.findings, 1):
        lines += _wrap(f"{finding.message} {finding.advice}", f"{number}. ")
        lines += _wrap(details(finding, inspection), "   ")
    if not inspection.findings:
        lines += _wrap(no_finding(inspection), "")
    for heading, sentences in ("Unclear", inspection.unclear), (BLIND_SPOTS, inspection.limits):
        if sentences:
            lines += ["", f"{heading}:", *(line for s in sentences for line in _wrap(s, "  - "))]
    if inspection.levels:
        lines += ["", "Highest levels:" if inspection.parts > 1 else "Levels:"]
        lines += [f"  {level.channel}: {level_words(level)}" for level in inspection.levels]
    header, *rows = gear_table(machine, inspection)
    gear_fault = any(f.fault in ("gear_local", "gear_distributed") for f in inspection.findings)
    if rows and (verbose or gear_fault):
        widths = [max(len(row[i]) for row in [header, *rows]) for i in range(len(header))]
        lines += ["", f"{GEARS}:"]
        lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in [header, *rows]]
    return lines


def summary(inspection: Inspection) -> str:
    parts = f" in {inspection.parts:,} parts" if inspection.parts > 1 else ""
    text = (
        f"{inspection.machine}: {inspection.seconds:,.1f} s at {inspection.sample_rate:,.6g} Hz"
        f"{parts}"
    )
    if inspection.rpm is None:
        return f"{text}. The signal does not confirm the speed."
    return f"{text}, {inspection.rpm:,.1f} rpm ({SPEED_SOURCES[inspection.speed_from]})."


def no_finding(inspection: Inspection) -> str:
    if not inspection.examined or not inspection.levels:
        return "No diagnosis could be made."
    text = "No fault can be named."
    if too_rough(inspection):
        text += " But the vibration is too high for long-term running."
    return text


def too_rough(inspection: Inspection) -> bool:
    return any(level.zone in ("C", "D") for level in inspection.levels)


def details(finding: Sighting, inspection: Inspection) -> str:
    if inspection.parts == 1:
        return finding.evidence
    return (
        f"{finding.evidence} Seen in {finding.parts:,} of {inspection.parts:,} parts, "
        f"first at {finding.first_seen} and last at {finding.last_seen}."
    ).lstrip()


def level_words(level: Level) -> str:
    text = f"{level.rms:.3g} {level.unit}".rstrip() + " RMS"
    if level.velocity_band_hz:
        low, high = level.velocity_band_hz
        text += f", {level.velocity_mm_s:.3g} mm/s over {low:g}-{high:g} Hz"
    if level.zone:
        text += f", ISO 20816-3 zone {level.zone} ({ZONE_MEANINGS[level.zone]})"
    return text


def gear_table(machine: Machine, inspection: Inspection) -> list[list[str]]:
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
