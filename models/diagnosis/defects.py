"""The defects that a machine's bearings can have, and the rates at which they would strike."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gearwarden.models.diagnosis.families import COMB_HARMONICS, COMB_LINES, HARMONICS, Family
from gearwarden.models.diagnosis.results import BearingPart, strength_key
from gearwarden.models.machine.elements.bearing import Bearing
from gearwarden.models.machine.lines import Shaft
from gearwarden.models.machine.machine import Machine

RACES = ("outer_race", "inner_race")
# How many harmonics must stand out. An element spins so erratically that its higher ones smear.
FEWEST_LINES: dict[BearingPart, int] = {
    "outer_race": 3,
    "inner_race": 3,
    "rolling_element": 2,
    "cage": COMB_LINES,
}


class Defect(NamedTuple):
    bearing: Bearing
    fault: BearingPart
    rate: float  # impacts in a turn of the bearing's shaft
    shaft: Shaft

    @property
    def order(self) -> float:
        """Impacts in a turn of the input shaft."""
        return self.rate * self.shaft.order

    @property
    def key(self) -> str:
        return strength_key(self.fault, self.bearing.name)

    def metric(self, figure: str) -> str:
        return f"{self.bearing.name}.{self.fault}.{figure}"

    @property
    def harmonics(self) -> int:
        return COMB_HARMONICS if self.fault == "cage" else HARMONICS

    @property
    def fewest_lines(self) -> int:
        return FEWEST_LINES[self.fault]

    @property
    def spacings(self) -> list[float]:
        """Of its sidebands. Any defect may have the shaft's; an element has the cage's too."""
        cage = self.bearing.defect_rates().get("cage") if self.fault == "rolling_element" else None
        return [self.shaft.order, *([cage * self.shaft.order] if cage else [])]

    def shows_in(self, family: Family) -> bool | None:
        """Whether the family has the companions that this defect needs; None if it cannot tell.

        A moving defect passes through the load with the shaft or with the cage.
        """
        spacing = self.spacings[-1]
        if self.fault not in ("inner_race", "rolling_element") or not family.resolves(spacing):
            return None
        if self.fault == "rolling_element" and family.has_lines(family.order * np.r_[0.5, 1.5]):
            return True  # each spin strikes two different races
        return family.has_lines(family.order + spacing * np.r_[-1, 1])

    @property
    def divisors(self) -> tuple[int, ...]:
        """Its lines are not its own if they are just every nth of a slower family."""
        if self.fault == "rolling_element":
            return 3, 4  # its own spin is at half its rate of impacts
        cage = self.bearing.defect_rates().get("cage")
        return 2, 3, 4, *([round(self.rate / cage)] if cage and self.fault == "outer_race" else [])

    def offset(self, order: float) -> float:
        """The share by which an order misses this defect's, beyond what a belt's slip allows."""
        share = order / self.order - 1
        return share - min(max(share, -self.shaft.below), self.shaft.above)


def defects_of(machine: Machine, slips: Mapping[str, float]) -> list[Defect]:
    shafts = machine.shafts(slips)
    return [
        Defect(bearing, fault, rates[fault], shafts[bearing.shaft])
        for bearing in machine.bearings
        for rates in [bearing.defect_rates()]
        for fault in FEWEST_LINES
        if fault in rates
    ]
