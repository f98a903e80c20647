"""A machine: what is measured, and which parts turn."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta, field, structs

from gearwarden.kernels.units import find_unit
from gearwarden.models.machine.channel import MOTIONS, Channel
from gearwarden.models.machine.dpca_settings import DpcaSettings
from gearwarden.models.machine.elements.bearing import Bearing
from gearwarden.models.machine.elements.belt import MAX_SLIP, RATIO_TOLERANCE, Belt
from gearwarden.models.machine.elements.gear_pair import GearPair
from gearwarden.models.machine.elements.motor import Motor
from gearwarden.models.machine.elements.planetary import Planetary
from gearwarden.models.machine.elements.rotor import Rotor
from gearwarden.models.machine.elements.user_line import UserLine
from gearwarden.models.machine.keys import Name, Range, Rpm, refuse_repeats, require_known
from gearwarden.models.machine.limits import AlarmSettings, Iso, Limit
from gearwarden.models.machine.lines import INPUT_SHAFT, Element, Line, PartFault, Shaft
from gearwarden.models.machine.lstm_settings import LstmSettings
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.models.machine.telemetry_settings import TelemetrySettings
from gearwarden.models.toml_file import Settings

MAX_SAMPLE_RATE = 2e6
RPM_RANGE_KEY = "rpm range"  # a machine file writes it as rpm = [from, to]
SHAFT_FAULTS = ("unbalance", "misalignment", "looseness")

Stage = GearPair | Belt | Planetary
_FEW, _MANY = Meta(max_length=16), Meta(max_length=64)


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
    rpm: Rpm | None = None  # nominal, of the input shaft; None if the file gives a range
    window: Annotated[float, Meta(gt=0, le=600)] = 1.0
    # In place of `window`: this many cycles of the first gear mesh.
    mesh_cycles: Annotated[float, Meta(ge=1, le=1e5)] | None = None
    gear_pairs: Annotated[tuple[GearPair, ...], _FEW] = field(default=(), name="gear_pair")
    bearings: Annotated[tuple[Bearing, ...], _MANY] = field(default=(), name="bearing")
    rpm_range: tuple[Rpm, Rpm] | None = field(default=None, name=RPM_RANGE_KEY)
    reciprocating: bool = False  # then a shaft's harmonics are large by design
    motor: Motor | None = None
    belts: Annotated[tuple[Belt, ...], _FEW] = field(default=(), name="belt")
    rotors: Annotated[tuple[Rotor, ...], _FEW] = field(default=(), name="rotor")
    planetaries: Annotated[tuple[Planetary, ...], _FEW] = field(default=(), name="planetary")
    user_lines: Annotated[tuple[UserLine, ...], _MANY] = field(default=(), name="line")
    limits: Annotated[tuple[Limit, ...], _MANY] = field(default=(), name="limit")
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
        refuse_repeats("channel", channel_names)
        refuse_repeats("shaft", [INPUT_SHAFT, *(stage.name for stage in self.stages())])
        shafts = self.shafts()
        for table, parts in (
            ("bearing", self.bearings),
            ("rotor", self.rotors),
            ("line", self.user_lines),
        ):
            refuse_repeats(table, [part.name for part in parts])
            for part in parts:
                require_known(f"{table} {part.name!r}: shaft", part.shaft, shafts)
        for bearing in self.bearings:
            for name in bearing.channels:
                require_known(f"bearing {bearing.name!r}: channel", name, channel_names)
        if self.kind == "waveform" and not self.indices("waveform"):
            raise ValueError('no channel is a waveform; add one, or set kind = "telemetry"')
        if self.mesh_cycles and not (self.rpm and self.gear_pairs):
            raise ValueError("mesh_cycles needs one rpm and a [[gear_pair]]")
        if self.rpm_range and self.rpm_range[0] >= self.rpm_range[1]:
            raise ValueError("rpm must be one number, or [from, to] with the lower first")
        refuse_repeats("line", [line.name for line in self.lines()])

    def indices(self, *roles: str) -> list[int]:
        """Positions of the channels that have one of these roles."""
        return [i for i, channel in enumerate(self.channels) if channel.role in roles]

    def slow_indices(self) -> list[int]:
        """Positions of the channels that make up one telemetry row."""
        if self.kind == "telemetry":
            return list(range(len(self.channels)))
        return self.indices("mean", "rms")

    def measured_indices(self) -> list[int]:
        """Positions of the channels that can bear a limit."""
        if self.kind == "telemetry":
            return [i for i, channel in enumerate(self.channels) if channel.role != "run"]
        return self.indices("waveform", "mean", "rms")

    def indices_giving(self, unit: str, spectral: bool = False) -> list[int]:
        """Positions of the channels that can be measured in `unit`; if `spectral`, by frequency."""
        known = find_unit(unit)
        quantity = known.quantity if known else None
        found = []
        for index in self.measured_indices():
            channel = self.channels[index]
            waveform = self.kind == "waveform" and channel.role == "waveform"
            alike = channel.quantity == quantity if quantity else channel.unit == unit
            derived = waveform and quantity in MOTIONS and channel.quantity in MOTIONS
            if (alike or derived) and (waveform or not spectral):
                found.append(index)
        return found

    def limit_indices(self, limit: Limit) -> list[int]:
        """Positions of the channels that a limit applies to."""
        able = self.indices_giving(limit.unit, spectral=bool(limit.band or limit.line))
        return [i for i in able if not limit.channels or self.channels[i].name in limit.channels]

    def speed_span(self) -> tuple[float, float] | None:
        """The lowest and highest rpm that the file allows; twice the same for a nominal speed."""
        return (self.rpm, self.rpm) if self.rpm else self.rpm_range

    def on_inverter(self) -> bool:
        """Whether the motor's supply frequency follows the speed."""
        if self.motor is None:
            return self.rpm_range is not None
        if self.motor.inverter is not None:
            return self.motor.inverter
        speeds = self.rpm_range or self.speed_span() or ()
        wide = bool(self.rpm_range and self.rpm_range[1] > 1.1 * self.rpm_range[0])
        return wide or not all(self.motor.runs_direct_at(rpm) for rpm in speeds)

    def stages(self) -> list[Stage]:
        return [*self.belts, *self.gear_pairs, *self.planetaries]

    def elements(self) -> list[Element]:
        motors = [structs.replace(self.motor, inverter=self.on_inverter())] if self.motor else []
        return [*self.stages(), *self.rotors, *self.bearings, *motors, *self.user_lines]

    def shafts(self, slips: Mapping[str, float] | None = None) -> dict[str, Shaft]:
        """Each comes after the one that drives it. `slips` holds belts' measured slips."""
        shafts = {INPUT_SHAFT: Shaft(INPUT_SHAFT)}
        waiting = [(stage, self.driving_shaft(stage)) for stage in self.stages()]
        while waiting:
            stage, driver = next((one for one in waiting if one[1] in shafts), waiting[0])
            require_known(f"{_TABLES[type(stage)]} {stage.name!r}: shaft", driver, shafts)
            waiting.remove((stage, driver))
            shafts[stage.name] = _driven_shaft(stage, shafts[driver], slips or {})
        return shafts

    def lines(self, slips: Mapping[str, float] | None = None) -> list[Line]:
        """Every forcing frequency. Those behind a belt are loose until `slips` has its slip."""
        shafts = self.shafts(slips)
        return [
            *(shaft.line(f"{name} shaft", "shaft", name, 1) for name, shaft in shafts.items()),
            *(line for element in self.elements() for line in element.lines(shafts)),
        ]

    def faults(self) -> list[PartFault]:
        """Every fault that vibration can show in the parts that are listed."""
        return [
            *(fault for element in self.elements() for fault in element.faults()),
            *(PartFault(fault, shaft) for shaft in self.shafts() for fault in SHAFT_FAULTS),
        ]

    def shaft_orders(self, slips: Mapping[str, float] | None = None) -> dict[str, float]:
        """Turns of each shaft for one turn of the input shaft."""
        return {name: shaft.order for name, shaft in self.shafts(slips).items()}

    def driving_shaft(self, stage: Stage) -> str:
        """The one that it names, or else that of the stage of its own kind before it."""
        names = [INPUT_SHAFT, *(one.name for one in self.stages() if type(one) is type(stage))]
        return stage.shaft or names[names.index(stage.name) - 1]

    def mesh_order(self, pair: GearPair) -> float:
        """Tooth contacts of this pair for one turn of the input shaft."""
        return self.shaft_orders()[pair.name] * pair.teeth[1]

    def window_seconds(self) -> float:
        if self.mesh_cycles and self.rpm:
            return self.mesh_cycles * 60 / (self.rpm * self.mesh_order(self.gear_pairs[0]))
        return self.window


_TABLES = {GearPair: "gear_pair", Belt: "belt", Planetary: "planetary"}


def _driven_shaft(stage: Stage, driver: Shaft, slips: Mapping[str, float]) -> Shaft:
    order, below, above = driver.order * stage.ratio, driver.below, driver.above
    if isinstance(stage, GearPair):
        # In this order the rounding is that of the lines in models already trained.
        order = driver.order * stage.teeth[0] / stage.teeth[1]
    elif stage.name in slips:
        order *= 1 - slips[stage.name]
    elif isinstance(stage, Belt):
        below, above = below + MAX_SLIP + RATIO_TOLERANCE, above + RATIO_TOLERANCE
    return Shaft(stage.name, order, below, above, driver)
