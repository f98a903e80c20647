"""The examiners of every machine element but the bearings. A new element is added here."""

from collections.abc import Mapping

from gearwarden.models.diagnosis.gears import examine_gears, wheels
from gearwarden.models.diagnosis.results import Diagnosis
from gearwarden.models.diagnosis.shafts import PATTERNS, examine_shafts
from gearwarden.models.diagnosis.tracked import Tracked
from gearwarden.models.machine.description import Machine


def examine_elements(
    machine: Machine, stretches: list[Tracked], baseline: Mapping[str, float], diagnosis: Diagnosis
) -> None:
    """Adds to the diagnosis, which already holds the bearings' findings."""
    examine_gears(machine, stretches, baseline, diagnosis)
    examine_shafts(machine, stretches, baseline, diagnosis)


def element_keys(machine: Machine) -> list[str]:
    """The entries of `Diagnosis.strengths` that the examiners may fill."""
    return [
        *(f"gear_local:{wheel.name}" for wheel in wheels(machine)),
        *(f"gear_distributed:{pair.name}" for pair in machine.gear_pairs),
        *(f"{fault}:{shaft}" for shaft in machine.shaft_orders() for fault in PATTERNS),
    ]
