"""The machine file's [[bearing]] table."""

import math
from typing import Annotated

from msgspec import Meta

from gearwarden.models.machine.keys import Name, Positive
from gearwarden.models.machine.lines import INPUT_SHAFT, Line, PartFault, Shafts
from gearwarden.models.toml_file import Settings

SLIP_TOLERANCE = 0.025  # slip and an uncertain contact angle


class BearingOrders(Settings, frozen=True):
    """Defect frequencies per turn of the bearing's own shaft."""

    bpfo: Positive | None = None
    bpfi: Positive | None = None
    bsf: Positive | None = None  # an element's spin; a defect on it strikes at twice this
    ftf: Positive | None = None


class Bearing(Settings, frozen=True):
    name: Name
    elements: Annotated[int, Meta(ge=3, le=500)] | None = None
    element_diameter: Positive | None = None
    pitch_diameter: Positive | None = None
    contact_angle: Annotated[float, Meta(ge=0, le=90)] = 0.0  # degrees
    orders: BearingOrders | None = None
    shaft: Name = INPUT_SHAFT
    channels: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        self.known_orders()

    def known_orders(self) -> BearingOrders:
        """Those that are given or follow from what is given. The rest are None."""
        if self.orders:
            return _completed(self.orders, self.elements)
        if not (self.elements or self.element_diameter or self.pitch_diameter):
            return BearingOrders()
        if not (self.elements and self.element_diameter and self.pitch_diameter):
            raise ValueError(
                "give elements, element_diameter and pitch_diameter, or orders, or only a name"
            )
        size = self.element_diameter / self.pitch_diameter
        if size >= 1:
            raise ValueError("element_diameter must be smaller than pitch_diameter")
        ratio = size * math.cos(math.radians(self.contact_angle))
        return BearingOrders(
            bpfo=self.elements * (1 - ratio) / 2,
            bpfi=self.elements * (1 + ratio) / 2,
            bsf=(1 - ratio**2) / (2 * size),
            ftf=(1 - ratio) / 2,
        )

    def defect_rates(self) -> dict[str, float]:
        """The impacts that each fault makes in one turn of the bearing's shaft, where known."""
        orders = self.known_orders()
        rates = {
            "outer_race": orders.bpfo,
            "inner_race": orders.bpfi,
            "rolling_element": orders.bsf and 2 * orders.bsf,
            "cage": orders.ftf,
        }
        return {fault: rate for fault, rate in rates.items() if rate}

    def lines(self, shafts: Shafts) -> list[Line]:
        return [
            shafts[self.shaft].line(
                f"{self.name} {fault.replace('_', ' ')}",
                "bearing",
                self.name,
                rate,
                tolerance=SLIP_TOLERANCE,
                fault=fault,
            )
            for fault, rate in self.defect_rates().items()
        ]

    def faults(self) -> list[PartFault]:
        """The fault "bearing" is damage whose place in the bearing is unknown."""
        return [PartFault(fault, self.name) for fault in (*self.defect_rates(), "bearing")]


def _completed(given: BearingOrders, elements: int | None) -> BearingOrders:
    """The races' orders add up to the number of elements, and the cage's is bpfo over that."""
    bpfo, bpfi, ftf = given.bpfo, given.bpfi, given.ftf
    if elements and not (bpfo and bpfi):
        bpfo = bpfo or (elements - bpfi if bpfi else ftf and elements * ftf)
        bpfi = bpfi or (bpfo and elements - bpfo)
        if bpfo is not None and not 0 < bpfo < elements:
            raise ValueError(f"these orders do not fit a bearing of {elements} elements")
    if bpfo and bpfi:
        ftf = ftf or bpfo / (bpfo + bpfi)
    return BearingOrders(bpfo, bpfi, given.bsf, ftf)
