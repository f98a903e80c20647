"""The families of cursors on a spectrum, from the machine's forcing lines."""

from typing import NamedTuple

from gearwarden.models.machine.description import Machine
from gearwarden.models.machine.lines import Line, PartFault
from gearwarden.models.machine.machine import SHAFT_FAULTS
from gearwarden.models.spectra import Spectrum
from gearwarden.tools.charts.chart import CursorFamily

HARMONICS = 3
BLAMED_HARMONICS = 10
SIDEBANDS = 4
MOST_FAMILIES = 120
_IN_ENVELOPE = ("shaft", "bearing", "tooth", "belt")  # the kinds of line that strike
_LINES_OF_FAULT = {"vane_pass": "blade", "belt": "belt", "electrical": "supply"}


class _Modulation(NamedTuple):
    """A line that swells and fades at the rate of another, and so has sidebands."""

    name: str
    carrier: Line
    rate: Line
    sign_of: PartFault


def cursor_families(
    machine: Machine,
    rpm: float | None,
    channel: str,
    spectrum: Spectrum,
    suspect: PartFault | None,
    *,
    envelope: bool,
) -> list[CursorFamily]:
    """Those of the `suspect` are on. With none, those that a healthy machine shows."""
    if not rpm:
        return []
    lines = machine.lines()
    modulations = _modulations(machine, lines)
    # Diagnosis names parts that it cannot tell apart together.
    parts = [suspect.part, *suspect.part.split(" or ")] if suspect else []
    suspects = {PartFault(suspect.fault, part) for part in parts} if suspect else set()
    blamed = {line for each in suspects for line in _blamed_lines(lines, modulations, each)}
    far = {b.name for b in machine.bearings if b.channels and channel not in b.channels}
    listed = [
        line
        for line in lines
        if line in blamed or not (line.kind == "bearing" and line.part in far)
        if not envelope or line.kind in _IN_ENVELOPE
    ]
    place = {line: _found_hz(line, rpm, spectrum) for line in lines}
    families = []
    for line in listed:
        usual = line == lines[0] or line.kind in ("mesh", "blade")
        on = line in blamed or (usual and blamed.isdisjoint(listed))
        count = BLAMED_HARMONICS if line in blamed and line.kind != "mesh" else HARMONICS
        harmonics = [(n * place[line], f"{n}× {line.name}") for n in range(1, count + 1)]
        families.append(CursorFamily(line.name, harmonics, on))
    for name, carrier, rate, sign_of in modulations:
        if carrier in listed and envelope == (carrier.kind == "bearing"):
            each = 1 if envelope else SIDEBANDS
            sidebands = [
                (n * place[carrier] + k * place[rate], f"{n}× {carrier.name} {k:+}× {rate.name}")
                for n in range(1, HARMONICS + 1)
                for k in range(-each, each + 1)
                if k
            ]
            families.append(CursorFamily(f"sidebands, {name}", sidebands, sign_of in suspects))
    for family in families:
        family.lines = [(round(hz, 3), name) for hz, name in family.lines if 0 < hz < 1e9]
    return [f for i, f in enumerate(families) if f.lines and (f.on or i < MOST_FAMILIES)]


def _modulations(machine: Machine, lines: list[Line]) -> list[_Modulation]:
    shafts = {line.part: line for line in lines if line.kind == "shaft"}
    meshes = {line.part: line for line in lines if line.kind == "mesh"}
    found = []
    for pair in machine.gear_pairs:
        for side, shaft in (("driving", machine.driving_shaft(pair)), ("driven", pair.name)):
            wheel = f"{pair.name} {side} wheel"
            fault = PartFault("gear_local", wheel)
            found.append(_Modulation(wheel, meshes[pair.name], shafts[shaft], fault))
    for line in lines:
        fault = PartFault(line.fault or "", line.part)
        if line.kind == "tooth" and line.shaft in meshes:
            found.append(_Modulation(line.part, meshes[line.shaft], line, fault))
        elif line.fault == "inner_race" and line.shaft:  # it passes the load once in each turn
            found.append(_Modulation(line.name, line, shafts[line.shaft], fault))
    return found


def _blamed_lines(
    lines: list[Line], modulations: list[_Modulation], suspect: PartFault
) -> set[Line]:
    fault, part = suspect
    kinds = {"bearing": "bearing", "gear_distributed": "mesh", **_LINES_OF_FAULT}
    kind = "shaft" if fault in SHAFT_FAULTS else kinds.get(fault)
    own = {
        line for line in lines if line.part == part and (line.fault == fault or line.kind == kind)
    }
    for modulation in modulations:
        if suspect == modulation.sign_of and modulation.carrier.kind == "mesh":
            own |= {modulation.carrier, modulation.rate}
    return own


def _found_hz(line: Line, rpm: float, spectrum: Spectrum) -> float:
    """Bearings and belts slip, so their cursors go to the highest peak within reach."""
    low, high = line.span_hz(rpm)
    peaks = zip(spectrum.peak_amplitudes, spectrum.peak_hz, strict=True)
    return max((peak for peak in peaks if low <= peak[1] <= high), default=(0, line.hz(rpm)))[1]
