"""The machine file's [[rotor]] table: a pump's impeller or a fan's wheel."""

from typing import Annotated, Literal

from msgspec import Meta

from gearwarden.models.machine.keys import Name
from gearwarden.models.machine.lines import INPUT_SHAFT, Line, PartFault, Shafts
from gearwarden.models.toml_file import Settings


class Rotor(Settings, frozen=True):
    name: Name
    kind: Literal["pump", "fan"]
    blades: Annotated[int, Meta(ge=1, le=500)] | None = None  # or vanes
    shaft: Name = INPUT_SHAFT

    @property
    def passing(self) -> str:
        return "vane pass" if self.kind == "pump" else "blade pass"

    def lines(self, shafts: Shafts) -> list[Line]:
        if not self.blades:
            return []
        name = f"{self.name} {self.passing}"
        return [shafts[self.shaft].line(name, "blade", self.name, self.blades)]

    def faults(self) -> list[PartFault]:
        possible = {"vane_pass": bool(self.blades), "cavitation": self.kind == "pump"}
        return [PartFault(fault, self.name) for fault in possible if possible[fault]]
