"""The examiners of every machine element but the bearings. A new element is added here."""

from collections.abc import Mapping

from gearwarden.models.diagnosis import belts, motors
from gearwarden.models.diagnosis.examination import Examination, vibration_rows
from gearwarden.models.diagnosis.gears import examine_gears
from gearwarden.models.diagnosis.planetaries import examine_planetaries
from gearwarden.models.diagnosis.results import Diagnosis
from gearwarden.models.diagnosis.rotors import examine_cavitation, examine_vane_pass
from gearwarden.models.diagnosis.shafts import examine_shafts
from gearwarden.models.diagnosis.tracked import Tracked
from gearwarden.models.machine.description import Machine

EXPLAINED_HARMONICS = 10


def examine_elements(
    machine: Machine, stretches: list[Tracked], baseline: Mapping[str, float], diagnosis: Diagnosis
) -> None:
    """Adds to the diagnosis, which already holds the bearings' findings."""
    if not vibration_rows(machine):
        return
    slips = [belts.slips_in(machine, stretch) for stretch in stretches]
    examination = Examination(machine, stretches, slips, baseline, diagnosis)
    for line in examination.lines:
        if line.kind in ("mesh", "user"):
            for multiple in range(1, EXPLAINED_HARMONICS + 1 if line.kind == "mesh" else 2):
                examination.explain(multiple * line.hz(examination.rpm) * 60 / examination.rpm)
    # Each element explains its own lines. The shafts get what is left, and cavitation is the noise
    # that nothing else accounts for.
    belts.examine_belts(examination)
    examine_gears(examination, examine_planetaries(examination))
    motors.examine_motor(examination)
    examine_vane_pass(examination)
    examine_shafts(examination)
    examine_cavitation(examination)


def wanted_seconds(machine: Machine, rpm: float) -> float:
    """How much unbroken signal parts the elements' lines from the shafts'."""
    return max(belts.wanted_seconds(machine, rpm), motors.wanted_seconds(machine, rpm))


def element_keys(machine: Machine) -> list[str]:
    """The entries of `Diagnosis.strengths` that the examiners may fill."""
    of_bearings = {fault for bearing in machine.bearings for fault in bearing.faults()}
    return [fault.key for fault in machine.faults() if fault not in of_bearings]
