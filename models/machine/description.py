"""The machine file: what is measured, and which parts turn."""

import math
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from gearwarden.models.machine.dpca_settings import DpcaSettings
from gearwarden.models.machine.lstm_settings import LstmSettings
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.models.machine.telemetry_settings import TelemetrySettings
from gearwarden.models.toml_file import Settings, load_toml

INPUT_SHAFT = "input"
MAX_SAMPLE_RATE = 2e6

Name = Annotated[str, Meta(min_length=1, max_length=100)]
Positive = Annotated[float, Meta(gt=0, le=1e12)]
Finite = Annotated[float, Meta(ge=-1e30, le=1e30)]
Teeth = Annotated[int, Meta(ge=1, le=2000)]
Range = tuple[Finite, Finite]


class Channel(Settings, frozen=True):
    name: Name
    unit: Annotated[str, Meta(max_length=40)]
    # "mean" and "rms" reduce the channel to one slow value per window; "speed" is in rpm.
    role: Literal["waveform", "mean", "rms", "tacho", "speed", "load"] = "waveform"
    # Where a recording holds it, if not under `name`: a pattern such as "*_DE_time", or a
    # position counted from 1.
    column: Name | Annotated[int, Meta(ge=1)] | None = None
    pulses_per_rev: Annotated[int, Meta(ge=1, le=100_000)] = 1
    # Safety limits: on the value of a slow channel, on the RMS of a waveform.
    low: Finite | None = None
    high: Finite | None = None


class GearPair(Settings, frozen=True):
    """A stage. Its driven wheel turns the shaft that bears the stage's name."""

    name: Name
    teeth: tuple[Teeth, Teeth]
    shaft: Name | None = None  # of the driving wheel; by default, the stage before
    tri: Annotated[float, Meta(ge=0, le=10)] | None = None  # as-built Tonal Risk Index


class BearingOrders(Settings, frozen=True):
    """Defect frequencies per turn of the bearing's own shaft."""

    bpfo: Positive
    bpfi: Positive
    bsf: Positive  # an element's spin; a defect on it strikes at twice this
    ftf: Positive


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
        self.defect_orders()

    def defect_orders(self) -> BearingOrders:
        if self.orders:
            return self.orders
        if not (self.elements and self.element_diameter and self.pitch_diameter):
            raise ValueError("give elements, element_diameter and pitch_diameter, or orders")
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


class Iso(Settings, frozen=True):
    """The machine's class in ISO 20816-3."""

    group: Literal[1, 2]
    support: Literal["rigid", "flexible"]


class AlarmSettings(Settings, frozen=True):
    scorers: tuple[Name, ...] = ()  # each of these raises an alarm of its own


class OsvmSettings(Settings, frozen=True):
    features: Literal["all", "circumferential", "local"] = "all"


class TrainingSettings(Settings, frozen=True):
    skip: Annotated[float, Meta(ge=0, le=1e9)] = 0.0  # seconds of run-in to leave out


class OperatingPoint(Settings, frozen=True):
    """Learn and judge only inside these ranges."""

    rpm: Range | None = None
    load: Range | None = None

    def holds(self, rpm: float | None, load: float | None) -> bool:
        return all(
            span is None or (value is not None and min(span) <= value <= max(span))
            for value, span in ((rpm, self.rpm), (load, self.load))
        )


class Machine(Settings, frozen=True):
    name: Name
    channels: Annotated[tuple[Channel, ...], Meta(min_length=1, max_length=64)] = field(
        name="channel"
    )
    kind: Literal["waveform", "telemetry"] = "waveform"
    sample_rate: Annotated[float, Meta(gt=0, le=MAX_SAMPLE_RATE)] | None = None
    rpm: Annotated[float, Meta(ge=0.1, le=1e6)] | None = None
    window: Annotated[float, Meta(gt=0, le=600)] = 1.0
    # In place of `window`: this many cycles of the first gear mesh.
    mesh_cycles: Annotated[float, Meta(ge=1, le=1e5)] | None = None
    gear_pairs: Annotated[tuple[GearPair, ...], Meta(max_length=16)] = field(
        default=(), name="gear_pair"
    )
    bearings: Annotated[tuple[Bearing, ...], Meta(max_length=64)] = field(
        default=(), name="bearing"
    )
    iso: Iso | None = None
    alarm: AlarmSettings = AlarmSettings()
    training: TrainingSettings = TrainingSettings()
    operating_point: OperatingPoint = OperatingPoint()
    recording: RecordingSettings = RecordingSettings()
    osvm: OsvmSettings = OsvmSettings()
    dpca: DpcaSettings = DpcaSettings()
    lstm: LstmSettings = LstmSettings()
    telemetry: TelemetrySettings = TelemetrySettings()

    def __post_init__(self) -> None:
        channel_names = [channel.name for channel in self.channels]
        _refuse_repeats("channel", channel_names)
        _refuse_repeats("shaft", [INPUT_SHAFT, *(pair.name for pair in self.gear_pairs)])
        _refuse_repeats("bearing", [bearing.name for bearing in self.bearings])
        shafts = self.shaft_orders()
        for bearing in self.bearings:
            _require_known(f"bearing {bearing.name!r}: shaft", bearing.shaft, list(shafts))
            for name in bearing.channels:
                _require_known(f"bearing {bearing.name!r}: channel", name, channel_names)
        if self.kind == "waveform" and not self.indices("waveform"):
            raise ValueError('no channel is a waveform; add one, or set kind = "telemetry"')
        if self.mesh_cycles and not (self.rpm and self.gear_pairs):
            raise ValueError("mesh_cycles needs rpm and a [[gear_pair]]")

    def indices(self, *roles: str) -> list[int]:
        """Positions of the channels that have one of these roles."""
        return [i for i, channel in enumerate(self.channels) if channel.role in roles]

    def slow_indices(self) -> list[int]:
        """Positions of the channels that make up one telemetry row."""
        if self.kind == "telemetry":
            return list(range(len(self.channels)))
        return self.indices("mean", "rms")

    def shaft_orders(self) -> dict[str, float]:
        """Turns of each shaft for one turn of the input shaft."""
        orders = {INPUT_SHAFT: 1.0}
        for pair in self.gear_pairs:
            driving = self.driving_shaft(pair)
            _require_known(f"gear_pair {pair.name!r}: shaft", driving, list(orders))
            orders[pair.name] = orders[driving] * pair.teeth[0] / pair.teeth[1]
        return orders

    def driving_shaft(self, pair: GearPair) -> str:
        position = self.gear_pairs.index(pair)
        return pair.shaft or (self.gear_pairs[position - 1].name if position else INPUT_SHAFT)

    def mesh_order(self, pair: GearPair) -> float:
        """Tooth contacts of this pair for one turn of the input shaft."""
        return self.shaft_orders()[pair.name] * pair.teeth[1]

    def window_seconds(self) -> float:
        if self.mesh_cycles and self.rpm:
            return self.mesh_cycles * 60 / (self.rpm * self.mesh_order(self.gear_pairs[0]))
        return self.window


def load_machine(path: Path) -> Machine:
    return load_toml(path, Machine)


def _refuse_repeats(what: str, names: list[str]) -> None:
    folded = [name.casefold() for name in names]
    for name in names:
        if folded.count(name.casefold()) > 1:
            raise ValueError(f"more than one {what} is named {name!r}")


def _require_known(what: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise ValueError(f"{what} {name!r} is not one of {', '.join(known)}")
