"""The machine file's [[planetary]] table."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from gearwarden.models.arrays import Float64s
from gearwarden.models.machine.keys import Name, Teeth
from gearwarden.models.machine.lines import Line, PartFault, Shaft, Shafts
from gearwarden.models.toml_file import Settings

WHEELS = ("sun", "planet", "ring")
# A ring has the sun's teeth and twice a planet's, give or take a few for shifted profiles.
_SPARE_TEETH = 6


class Planetary(Settings, frozen=True):
    """A stage with a fixed ring. Its output turns the shaft that bears the stage's name."""

    name: Name
    sun: Teeth
    planet: Teeth
    ring: Teeth
    planets: Annotated[int, Meta(ge=1, le=20)]
    input: Literal["sun", "carrier"] = "sun"
    shaft: Name | None = None  # that drives it; by default, the planetary stage before

    def __post_init__(self) -> None:
        fitting = self.sun + 2 * self.planet
        if abs(self.ring - fitting) > _SPARE_TEETH or self.ring <= self.sun:
            raise ValueError(
                f"a sun of {self.sun} teeth and planets of {self.planet} need a ring of about "
                f"{fitting}, not {self.ring}"
            )

    @property
    def ratio(self) -> float:
        reduction = 1 + self.ring / self.sun
        return 1 / reduction if self.input == "sun" else reduction

    def gearing(self) -> str:
        teeth = f"{self.sun}, {self.planet} and {self.ring} teeth"
        return f"a planetary stage of {teeth}, driven at the {self.input}"

    def tooth_rates(self) -> dict[str, float]:
        """How often one tooth of each wheel is struck in a turn of the carrier.

        A sun or ring tooth meets every planet. A planet's tooth meets the sun at this rate, and
        the ring, with its other flank, half way between.
        """
        return {
            "sun": self.planets * self.ring / self.sun,
            "planet": self.ring / self.planet,
            "ring": float(self.planets),
        }

    def usual_lines(self, harmonics: int, sidebands: int) -> Float64s:
        """The mesh's harmonics and the sidebands of passing planets, per turn of the carrier."""
        meshes = self.ring * np.arange(1.0, harmonics + 1)
        # Planets that mesh out of step leave only the multiples of their passing beside the mesh.
        centres = np.r_[meshes, self.planets * np.rint(meshes / self.planets)]
        lines = np.add.outer(centres, self.planets * np.arange(-sidebands, sidebands + 1))
        return np.unique(lines[lines > 0])

    def carrier(self, shafts: Shafts) -> Shaft:
        output = shafts[self.name]
        return output if self.input == "sun" else output.driver or output

    def lines(self, shafts: Shafts) -> list[Line]:
        carrier = self.carrier(shafts)
        lines = [carrier.line(f"{self.name} mesh", "mesh", self.name, self.ring)]
        for wheel, rate in self.tooth_rates().items():
            part = f"{self.name} {wheel}"
            lines.append(carrier.line(f"{part} tooth", "tooth", part, rate, fault="gear_local"))
        return lines

    def faults(self) -> list[PartFault]:
        return [PartFault("gear_local", f"{self.name} {wheel}") for wheel in WHEELS]
