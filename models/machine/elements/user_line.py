"""The machine file's [[line]] table: a frequency that no other table describes."""

from gearwarden.models.machine.keys import Name, Positive
from gearwarden.models.machine.lines import INPUT_SHAFT, Line, PartFault, Shafts
from gearwarden.models.toml_file import Settings

FIXED_TOLERANCE = 0.01  # such a line is often another machine's, whose speed moves with its load


class UserLine(Settings, frozen=True):
    name: Name
    order: Positive | None = None  # per turn of its shaft
    shaft: Name = INPUT_SHAFT
    hz: Positive | None = None  # in place of `order`, for a line that does not follow the speed

    def __post_init__(self) -> None:
        if (self.order is None) == (self.hz is None):
            raise ValueError("give either order or hz")
        if self.hz and self.shaft != INPUT_SHAFT:
            raise ValueError("a line at a fixed hz has no shaft")

    def lines(self, shafts: Shafts) -> list[Line]:
        if self.order:
            return [shafts[self.shaft].line(self.name, "user", self.name, self.order)]
        return [Line(self.name, "user", self.name, None, self.hz, FIXED_TOLERANCE, FIXED_TOLERANCE)]

    def faults(self) -> list[PartFault]:
        return []
