"""Names the failing part from a few seconds of signal, or from several snapshots."""

from collections.abc import Mapping

import numpy as np

from gearwarden.models.current.examine import examine_currents, joined, without
from gearwarden.models.diagnosis import elements
from gearwarden.models.diagnosis.bearings import bearing_keys, examine_bearings
from gearwarden.models.diagnosis.belts import belt_slips
from gearwarden.models.diagnosis.envelopes import SEGMENT_TURNS
from gearwarden.models.diagnosis.results import Diagnosis, Finding, Stretch
from gearwarden.models.diagnosis.tracked import Tracked
from gearwarden.models.diagnosis.tracking import track
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.speed import working_rpm

__all__ = ["Diagnosis", "Finding", "Stretch", "diagnose", "wanted_seconds"]

SHORTEST_WANTED, LONGEST_WANTED = 2.0, 20.0
# Resonances and unbalance change the lines too much for a baseline from further away to count.
BASELINE_SPEED_RANGE = 0.15


def wanted_seconds(machine: Machine, rpm: float | None) -> float:
    """How much unbroken signal a diagnosis needs to resolve the slowest shaft's lines."""
    rpm = working_rpm(machine, rpm)
    if not rpm:
        return SHORTEST_WANTED
    slowest = min(machine.shaft_orders().values())
    seconds = SEGMENT_TURNS * max(2, 0.75 / slowest) * 60 / rpm
    return min(max(seconds, elements.wanted_seconds(machine, rpm), SHORTEST_WANTED), LONGEST_WANTED)


def diagnose(
    machine: Machine,
    stretches: list[Stretch],
    rate: float,
    baseline: Mapping[str, float] | None = None,
    *,
    curves: bool = False,
    motor: bool = True,
) -> Diagnosis:
    """The stretches' evidence is averaged.

    `baseline` holds the `metrics` of the healthy machine. NA4* and distributed gear wear need
    it, and it lets faults of the rotor be named while they are still small. Without `motor`,
    phase currents are only left out, for a caller that judges them itself.
    """
    by_current = Diagnosis()
    rows = examine_currents(machine, stretches, rate, baseline, by_current)
    if len(rows) == len(machine.indices("waveform")):
        return by_current if motor else Diagnosis()
    if rows:
        stretches = [without(stretch, rows) for stretch in stretches]
    diagnosis = _diagnose_vibration(machine, stretches, rate, baseline, curves)
    return joined(diagnosis, by_current) if motor else diagnosis


def _diagnose_vibration(
    machine: Machine,
    stretches: list[Stretch],
    rate: float,
    baseline: Mapping[str, float] | None,
    curves: bool,
) -> Diagnosis:
    keys = [*bearing_keys(machine), *elements.element_keys(machine)]
    diagnosis = Diagnosis(strengths=dict.fromkeys(keys, 0.0), curves=[] if curves else None)
    tracked = _track_all(machine, stretches, rate)
    if not tracked:
        known = machine.speed_span() or any(s.rpm or s.turns is not None for s in stretches)
        diagnosis.limits.append(
            "No part was examined: the signal is too short, or the machine is not running steadily."
            if known
            else "No part was examined: the speed is not known. Give rpm in the machine file."
        )
        return diagnosis
    rpm = diagnosis.metrics["rpm"] = float(np.median([s.rpm for s in tracked]))
    diagnosis.examined, diagnosis.speed_from = True, tracked[0].speed_from
    diagnosis.rpm = None if diagnosis.speed_from == "nominal" else rpm
    if diagnosis.rpm is None:
        diagnosis.limits.append(
            "The speed is not confirmed, so faults that are known by their rate may be missed. "
            "Check the rpm, record for longer at a steady speed, or fit a tacho."
        )
    baseline = baseline or {}
    guessed = not (diagnosis.rpm or machine.rpm)  # from the middle of a range
    if not guessed and abs(baseline.get("rpm", rpm) / rpm - 1) > BASELINE_SPEED_RANGE:
        diagnosis.limits.append(f"The baseline was not used: it is of {baseline['rpm']:.0f} rpm.")
        baseline = {}
    slips = belt_slips(machine, tracked) if diagnosis.rpm else {}
    examine_bearings(machine, tracked, slips, baseline, diagnosis)
    elements.examine_elements(machine, tracked, baseline, diagnosis)
    diagnosis.findings.sort(key=lambda finding: -finding.strength)
    return diagnosis


def _track_all(machine: Machine, stretches: list[Stretch], rate: float) -> list[Tracked]:
    """Lines add up only if the stretches agree on the speed, so the majority's kind is kept."""
    tracked = [found for stretch in stretches if (found := track(machine, stretch, rate))]
    measured = [stretch for stretch in tracked if stretch.speed_from != "nominal"]
    if 2 * len(measured) > len(tracked):
        return measured
    return [stretch for stretch in tracked if stretch.speed_from == "nominal"]
