"""The charts of trends and signals, as the JSON that the scripts in assets/ draw.

They hold numbers in the machine's own units. The reader chooses others in the browser.
"""

from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct

from gearwarden.models.arrays import Float64s, Floats
from gearwarden.models.events import Severity

# "local" is the reader's time zone. "seconds" and "rows" are for recordings with no time.
Clock = Literal["local", "utc", "seconds", "rows"]
Worst = Literal["highest", "lowest"]


class Chart(Struct, kw_only=True, tag_field="kind"):
    title: str
    note: str = ""
    wide: bool = False  # in the console, it takes a whole row


class Track(Struct):
    """The points in time that one machine's series share."""

    times: Float64s
    width: float  # of the span that a point stands for; 0 if each is one reading
    states: list[str]
    running: Float64s  # the share of each point
    breaks: list[int]  # points before which nothing is known for a while


class Series(Struct):
    """NaN where there is no value."""

    name: str
    mean: Float64s  # while running, as are the next two
    lowest: Float64s | None = None
    highest: Float64s | None = None
    resting: Float64s | None = None  # the highest while stopped or starting
    track: int = 0
    sparse: bool = False  # not in every report, so a missing point is no gap


class LimitLine(Struct, frozen=True):
    label: str
    value: float
    severity: Severity = "warning"
    since: float | None = None


class Mark(Struct, frozen=True):
    time: float
    severity: Severity
    text: str


class TrendChart(Chart, kw_only=True, tag="trend"):
    unit: str
    clock: Clock
    tracks: list[Track]
    series: list[Series]
    limits: list[LimitLine] = []
    trained: tuple[float, float] | None = None  # the range seen in training
    marks: list[Mark] = []  # the most severe last, so that it is drawn on top
    span: tuple[float, float] | None = None  # of the vertical axis; by default it fits the data
    from_zero: bool = False
    log: bool = False
    worst: Worst = "highest"


class Trace(Struct):
    """A models.spectra.Spectrum, unpacked."""

    name: str
    rpm: float | None
    resolution_hz: float
    floor_hz: Float64s
    floor: Float64s
    peak_hz: list[float]
    peaks: list[float]
    baseline: bool = False


class CursorFamily(Struct):
    name: str
    lines: list[tuple[float, str]]  # each one's frequency, and what it is
    on: bool


class SpectrumChart(Chart, kw_only=True, tag="spectrum"):
    traces: list[Trace]  # the first is the one that is read
    families: list[CursorFamily]
    rpm: float | None  # on which orders rest
    unit: str
    amplitude_words: str  # follows the unit on the axis
    quantity: str | None = None
    unit_size: float = 1.0  # in SI
    opens_in: str | None = None  # the quantity, until the reader chooses one
    opens_log: bool = False
    lowest_hz: float = 0.0  # below which integration shows only drift
    velocity_top_hz: float = 0.0


class Curve(Struct):
    name: str
    values: Float64s


class CurveChart(Chart, kw_only=True, tag="curve"):
    """Values at even steps."""

    curves: list[Curve]
    start: float = 0.0
    step: float = 1.0
    x_label: str
    y_label: str
    labels: list[str] = []  # of each step, in place of its number
    marks: dict[str, list[float]] = {}
    span: tuple[float, float] | None = None


class WaterfallChart(Chart, kw_only=True, tag="waterfall"):
    rows: Float64s  # dB at even steps from 0 to `top_hz`; the oldest first
    labels: list[str]
    top_hz: float
    low_db: float
    high_db: float
    unit: str


def rounded(values: Floats, digits: int = 5) -> Float64s:
    """To so many significant digits, which makes the JSON a third of the size."""
    exact = values.astype(np.float64)
    with np.errstate(all="ignore"):
        scale = 10.0 ** (digits - 1 - np.floor(np.log10(np.abs(exact))).clip(-17, digits - 1))
        return np.asarray(np.round(exact * scale) / scale)


def encode(value: object) -> bytes:
    """NaN and infinity become null."""
    return msgspec.json.encode(value, enc_hook=lambda array: array.tolist())
