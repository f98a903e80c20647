"""What a diagnosis takes and gives."""

from typing import NamedTuple

from msgspec import Struct, field

from gearwarden.models.arrays import Float32s, Float64s


class Stretch(NamedTuple):
    """Unbroken signal."""

    samples: Float32s  # (waveform channels, samples)
    rpm: float | None = None  # about the speed; by default the machine's
    turns: Float64s | None = None  # the input shaft's angle at each sample, where it is measured


class Finding(Struct, frozen=True):
    fault: str
    part: str
    channel: str
    strength: float  # dB
    message: str
    advice: str
    key: str  # its entry in `Diagnosis.strengths`


class Curve(Struct, frozen=True):
    """Evidence to plot: values at even steps from zero."""

    title: str
    x_label: str
    y_label: str
    step: float
    values: list[float]
    marks: dict[str, list[float]] = {}  # places worth a cursor


class Diagnosis(Struct):
    rpm: float | None = None
    speed_from: str = "nominal"  # or "spectrum", "sensor"
    findings: list[Finding] = []  # strongest first
    unclear: list[str] = []  # what was seen but cannot be named
    limits: list[str] = []  # what could not be examined, and why
    strengths: dict[str, float] = {}  # dB for every "fault:part", named or not
    metrics: dict[str, float] = {}
    curves: list[Curve] | None = field(default=None)  # collected only on request
