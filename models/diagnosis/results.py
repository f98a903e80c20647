"""What a diagnosis takes and gives."""

from typing import Literal, NamedTuple

from msgspec import Struct, field

from gearwarden.models.arrays import Float32s, Float64s

BearingPart = Literal["outer_race", "inner_race", "rolling_element", "cage"]
Fault = Literal[
    BearingPart,
    "bearing",  # damaged, but which of its parts is not known
    "gear_local",
    "gear_distributed",
    "unbalance",
    "misalignment",
    "looseness",
    "vane_pass",
    "cavitation",
    "belt",
    "electrical",
    "rotor_bar",
    "stator_winding",
]
SpeedSource = Literal["nominal", "spectrum", "sensor"]


def strength_key(fault: Fault, part: str) -> str:
    """Names an entry of `Diagnosis.strengths`. Bundles store these, so they never change."""
    return f"{fault}:{part}"


class Stretch(NamedTuple):
    """Unbroken signal."""

    samples: Float32s  # (waveform channels, samples)
    rpm: float | None = None  # about the speed; by default the machine's
    turns: Float64s | None = None  # the input shaft's angle at each sample, where it is measured


class Finding(Struct, frozen=True):
    fault: Fault
    part: str
    channel: str
    strength: float  # dB
    message: str  # what is wrong
    advice: str  # what to do
    key: str  # its entry in `Diagnosis.strengths`
    evidence: str = ""  # the figures behind it, for an analyst

    @property
    def text(self) -> str:
        return f"{self.message} {self.advice} {self.evidence}".rstrip()


class DefectLevel(Struct, frozen=True):
    """The envelope's line at one defect rate, whether or not a fault is named. For trends."""

    bearing: str
    fault: BearingPart
    channel: str
    hz: float
    amplitude: float  # in the channel's unit


class Curve(Struct, frozen=True):
    """Evidence to plot: values at even steps from zero."""

    title: str
    x_label: str
    y_label: str
    step: float
    values: list[float]
    marks: dict[str, list[float]] = {}  # places worth a cursor


class Diagnosis(Struct):
    rpm: float | None = None  # None unless a sensor or the signal confirms it
    speed_from: SpeedSource = "nominal"
    examined: bool = False  # False where the signal allowed no examination at all
    findings: list[Finding] = []  # strongest first
    unclear: list[str] = []  # what was seen but cannot be named
    limits: list[str] = []  # what could not be examined, and why
    strengths: dict[str, float] = {}  # dB for every "fault:part", named or not
    metrics: dict[str, float] = {}
    defect_levels: list[DefectLevel] = []  # empty unless the speed is confirmed
    envelope_levels: dict[str, float] = {}  # each channel's RMS in the band of impacts
    curves: list[Curve] | None = field(default=None)  # collected only on request
