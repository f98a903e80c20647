"""The frozen picture of a healthy machine: its regimes and the levels in each."""

import numpy as np
from msgspec import Struct, structs

from gearwarden.models.arrays import Float32s, Float64s, check_array

MAX_REGIMES = 64
SAME_SPEED = 0.02  # the share by which a regime's speed may be off, as its ceilings allow
_SLIP = 0.045  # the same, where the speed is only read from the signal and load moves it
_MOST_HEADROOM_DB = 40.0
_NOISE_KURTOSIS = 3.2
STILL_MM_S = 0.25
_DECIBELS = (-1000.0, 1000.0)


class Regime(Struct, frozen=True):
    stopped: bool
    steps: int  # of training data
    rpm: float | None  # usual, if it was sensed or the signal confirmed it
    rpm_range: tuple[float, float] | None  # only with a speed sensor
    load_range: tuple[float, float] | None
    lines_tracked: bool  # the speed was known, so the gear lines' levels mean something
    metrics: dict[str, float] = {}  # the diagnosis's measurements of the healthy machine
    mm_s: float | None = None  # usual, on the channel that shakes most

    def as_stop(self) -> "Regime":
        return structs.replace(self, stopped=True, rpm=None)

    def is_barely_moving(self) -> bool:
        """Few machines run so smoothly, but a neighbour shakes a standing one as much."""
        return self.mm_s is not None and self.mm_s < STILL_MM_S

    def speeds(self) -> tuple[float, float] | None:
        """The speeds that count as this regime's, if they are known."""
        if self.rpm_range or not self.rpm:
            return self.rpm_range
        return self.rpm * (1 - _SLIP), self.rpm * (1 + _SLIP)


class Baseline(Struct, frozen=True):
    """Levels are in dB, shaped (regime, waveform channel, column of the BandPlan)."""

    regimes: tuple[Regime, ...]
    typical: Float64s
    ceiling: Float64s
    floor: Float64s
    kurtosis: Float64s  # (regime, channel), the healthy ceiling
    tones: Float32s  # (regime, point), see tones.py
    bias: Float64s  # (channel, 2), the range of its mean
    clipped: Float64s  # (channel), the share that looked clipped in health
    flat_at_rest: bool  # a coarse sensor that shows nothing while the machine stands
    # What diagnosis found on the healthy machine, and so is no news.
    strengths: dict[str, float]
    named: tuple[str, ...]
    # In words, the damage that did not fade before training ended. It now counts as normal.
    defects: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        count = len(self.regimes)
        if count > MAX_REGIMES or all(regime.stopped for regime in self.regimes):
            raise ValueError(f"a baseline has 1 to {MAX_REGIMES} regimes, one at least running")
        check_array("typical", self.typical, float, (count, None, None), _DECIBELS)
        channels = self.typical.shape[1]
        check_array("ceiling", self.ceiling, float, self.typical.shape, _DECIBELS)
        check_array("floor", self.floor, float, self.typical.shape, _DECIBELS)
        check_array("kurtosis", self.kurtosis, float, (count, channels), (0.5, 1e9))
        check_array("tones", self.tones, "float32", (count, None), (0, 1000))
        check_array("bias", self.bias, float, (channels, 2))
        check_array("clipped", self.clipped, float, (channels,), (0, 1))
        headroom = self.ceiling - self.typical
        if min(headroom.min(), (self.typical - self.floor).min()) < -1e-3 or (
            np.median(headroom, axis=2).max() > _MOST_HEADROOM_DB
        ):
            raise ValueError("the baseline's ceilings and floors do not enclose its levels closely")

    def impacts_from(self) -> Float64s:
        """By regime and channel, the kurtosis above which there are impacts.

        Tones lie under noise's 3, and a new mix of them moves the figure without any impact.
        """
        return np.maximum(self.kurtosis, _NOISE_KURTOSIS)

    def running(self) -> list[int]:
        return [i for i, regime in enumerate(self.regimes) if not regime.stopped]
