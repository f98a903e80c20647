"""The machine file's [[belt]] table."""

import math

from gearwarden.models.machine.keys import Name, Positive
from gearwarden.models.machine.lines import Line, PartFault, Shafts
from gearwarden.models.toml_file import Settings

MAX_SLIP = 0.05
# A belt rides a little inside the rim, so measured pulleys give the ratio only so well.
RATIO_TOLERANCE = 0.01
# The belt creeps on the driving pulley too, and its stated length may be the inside or outside one.
RATE_BELOW, RATE_ABOVE = 0.06, 0.03


class Belt(Settings, frozen=True):
    """A stage. Its driven pulley turns the shaft that bears the belt's name."""

    name: Name
    pulleys: tuple[Positive, Positive]  # driving and driven diameter
    length: Positive | None = None  # in the same unit
    shaft: Name | None = None  # of the driving pulley; by default, the belt before

    def __post_init__(self) -> None:
        small, large = sorted(self.pulleys)
        if large > 100 * small:
            raise ValueError("pulleys: one is over 100 times the other; give both in one unit")
        if self.length and not math.pi * large < self.length < 1000 * large:
            raise ValueError(
                f"a length of {self.length:g} does not fit a pulley of {large:g}; give both in "
                "one unit"
            )

    @property
    def ratio(self) -> float:
        """With no slip."""
        return self.pulleys[0] / self.pulleys[1]

    @property
    def title(self) -> str:
        """For a sentence: "belt B7", but "the fan belt"."""
        return f"the {self.name}" if "belt" in self.name.casefold() else f"belt {self.name}"

    def gearing(self) -> str:
        return f"a belt with a ratio of {self.ratio:.3g}"

    def lines(self, shafts: Shafts) -> list[Line]:
        """The belt rate: how often the whole belt goes round."""
        driver = shafts[self.name].driver
        if not (self.length and driver):
            return []
        name = f"{self.name} rate"
        line = driver.line(name, "belt", self.name, math.pi * self.pulleys[0] / self.length)
        return [line._replace(below=line.below + RATE_BELOW, above=line.above + RATE_ABOVE)]

    def faults(self) -> list[PartFault]:
        return [PartFault("belt", self.name)] if self.length else []
