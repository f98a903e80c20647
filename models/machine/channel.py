"""The machine file's [[channel]] table: one sensor signal."""

from typing import Annotated, Literal

from msgspec import Meta

from gearwarden.kernels.units import find_unit
from gearwarden.models.machine.keys import Finite, Name, UnitName
from gearwarden.models.toml_file import Settings

# Each of these can be worked out from another, given the waveform.
MOTIONS = ("acceleration", "velocity", "length")


class Channel(Settings, frozen=True):
    name: Name
    unit: UnitName
    # "mean" and "rms" reduce the channel to one slow value per window; "speed" is in rpm;
    # "run" is non-zero while the machine runs.
    role: Literal["waveform", "mean", "rms", "tacho", "speed", "load", "run"] = "waveform"
    # Where a recording holds it, if not under `name`: a pattern such as "*_DE_time", or a
    # position counted from 1.
    column: Name | Annotated[int, Meta(ge=1)] | None = None
    pulses_per_rev: Annotated[int, Meta(ge=1, le=100_000)] = 1
    # Safety limits: on the value of a slow channel, on the RMS of a waveform.
    low: Finite | None = None
    high: Finite | None = None
    direction: Literal["horizontal", "vertical", "radial", "axial"] | None = None
    place: Name | None = None  # such as "motor, drive end"; the axes of one sensor share it

    @property
    def label(self) -> str:
        """The name, with the sensor's place and direction where they are given."""
        mounting = ", ".join(filter(None, (self.place, self.direction)))
        return f"{self.name} ({mounting})" if mounting else self.name

    @property
    def quantity(self) -> str | None:
        """What the unit measures, such as "velocity"; None for a unit that we do not know."""
        unit = find_unit(self.unit)
        return unit.quantity if unit else None
