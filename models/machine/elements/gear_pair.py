"""The machine file's [[gear_pair]] table."""

from typing import Annotated

from msgspec import Meta

from gearwarden.models.machine.keys import Name, Teeth
from gearwarden.models.machine.lines import Line, PartFault, Shafts
from gearwarden.models.toml_file import Settings


class GearPair(Settings, frozen=True):
    """A stage. Its driven wheel turns the shaft that bears the stage's name."""

    name: Name
    teeth: tuple[Teeth, Teeth]
    shaft: Name | None = None  # of the driving wheel; by default, the gear pair before
    tri: Annotated[float, Meta(ge=0, le=10)] | None = None  # as-built Tonal Risk Index

    @property
    def ratio(self) -> float:
        return self.teeth[0] / self.teeth[1]

    def gearing(self) -> str:
        return f"a gear pair of {self.teeth[0]} and {self.teeth[1]} teeth"

    def lines(self, shafts: Shafts) -> list[Line]:
        return [shafts[self.name].line(f"{self.name} mesh", "mesh", self.name, self.teeth[1])]

    def faults(self) -> list[PartFault]:
        return [
            PartFault("gear_local", f"{self.name} driving wheel"),
            PartFault("gear_local", f"{self.name} driven wheel"),
            PartFault("gear_distributed", self.name),
        ]
