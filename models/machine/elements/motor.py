"""The machine file's [motor] table: the induction or synchronous motor on the input shaft."""

from typing import Annotated

from msgspec import Meta

from gearwarden.models.machine.lines import INPUT_SHAFT, Line, PartFault, Shafts
from gearwarden.models.toml_file import Settings

MOTOR = "motor"
TWICE_SUPPLY = "twice supply"
MAINS_TOLERANCE = 0.004  # 0.2 Hz in 50
MAX_SLIP = 0.08  # of a small motor at full load


class Motor(Settings, frozen=True):
    supply_hz: Annotated[float, Meta(ge=1, le=2000)] | None = None
    poles: Annotated[int, Meta(ge=2, le=200, multiple_of=2)] | None = None
    # Left out, it is true if the machine's rpm is not one that `supply_hz` and `poles` allow.
    inverter: bool | None = None

    def runs_direct_at(self, rpm: float) -> bool:
        """Whether `supply_hz` itself can turn the motor at this speed."""
        if not self.supply_hz:
            return False
        pairs = self.poles // 2 if self.poles else max(1, int(60.6 * self.supply_hz / rpm))
        return 1 - MAX_SLIP <= rpm * pairs / (60 * self.supply_hz) <= 1.01

    def lines(self, shafts: Shafts) -> list[Line]:
        """The supply, and twice it, at which the magnetic pull on the stator beats."""
        lines = []
        for name, times in (("supply", 1), (TWICE_SUPPLY, 2)):
            if self.inverter and self.poles:
                # The field runs ahead of the rotor by the slip.
                order, above = times * self.poles / 2, MAX_SLIP / (1 - MAX_SLIP)
                lines.append(Line(name, "supply", MOTOR, order, None, 0.0, above, INPUT_SHAFT))
            elif self.supply_hz and not self.inverter:
                hz, drift = times * self.supply_hz, MAINS_TOLERANCE
                lines.append(Line(name, "supply", MOTOR, None, hz, drift, drift))
        return lines

    def faults(self) -> list[PartFault]:
        return [PartFault("electrical", MOTOR)]
