"""The machine file's [[limit]], [iso] and [alarm] tables: what a person has set."""

from typing import Annotated, Literal

from msgspec import Meta

from gearwarden.kernels.units import find_unit
from gearwarden.models.machine.keys import Name, Positive
from gearwarden.models.toml_file import Settings

_Hz = Annotated[float, Meta(ge=0, le=1e9)]


class Limit(Settings, frozen=True):
    """On an RMS: of a band, of a line, or else overall. The unit says of which quantity."""

    unit: Name
    warning: Positive | None = None
    danger: Positive | None = None
    channels: Annotated[tuple[Name, ...], Meta(max_length=64)] = ()  # by default, all that fit
    band: tuple[_Hz, _Hz] | None = None
    line: Name | None = None
    harmonic: Annotated[int, Meta(ge=1, le=100)] = 1  # of the line
    delay: Annotated[float, Meta(ge=0, le=86_400)] | None = None  # seconds

    def __post_init__(self) -> None:
        if not (self.warning or self.danger):
            raise ValueError("give warning, danger or both")
        if self.warning and self.danger and self.warning >= self.danger:
            raise ValueError("warning must be lower than danger")
        if self.band and self.line:
            raise ValueError("give band or line, not both")
        if self.band and self.band[0] >= self.band[1]:
            raise ValueError("band must be [from, to] in Hz, the lower first")
        if self.harmonic != 1 and not self.line:
            raise ValueError("harmonic needs a line")

    @property
    def quantity(self) -> str | None:
        unit = find_unit(self.unit)
        return unit.quantity if unit else None

    @property
    def subject(self) -> str:
        """What is measured, in words. No two limits on one channel have the same."""
        quantity = "displacement" if self.quantity == "length" else self.quantity or "level"
        if self.band:
            return f"{quantity} from {self.band[0]:g} to {self.band[1]:g} Hz"
        if self.line:
            return f"{quantity} at {f'{self.harmonic} x ' * (self.harmonic > 1)}{self.line}"
        return f"overall {quantity}"


class Iso(Settings, frozen=True):
    """The machine's class in ISO 20816-3."""

    group: Literal[1, 2]
    support: Literal["rigid", "flexible"]


class AlarmSettings(Settings, frozen=True):
    scorers: tuple[Name, ...] = ()  # each of these raises an alarm of its own
    # While the overall RMS is under this, no learned alarm calls anyone.
    least_amplitude: Positive | None = None
    unit: Name | None = None  # of `least_amplitude`

    def __post_init__(self) -> None:
        if (self.least_amplitude is None) != (self.unit is None):
            raise ValueError("least_amplitude and unit go together")
