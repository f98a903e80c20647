"""Brings a stretch to even steps of shaft angle, so that every line stands at a fixed order."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from rocket_fft import good_size, prev_good_size

from gearwarden.kernels.envelope import transform
from gearwarden.kernels.orders import resample_by_angle
from gearwarden.kernels.spectrum import welch
from gearwarden.kernels.tones import best_path, comb_scores, prominence
from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.diagnosis.results import Stretch
from gearwarden.models.machine import Machine
from gearwarden.models.speed import (
    FLOOR_BINS,
    NOMINAL_TOLERANCE,
    VISIBLE,
    SpeedSearch,
    extend_line,
    speed_lines,
)

FEWEST_SAMPLES = 128
FEWEST_TURNS = 2
STEADY_TURNS = 32  # in each spectrum from which a steady speed is read
FRAME_TURNS = 12  # in each spectrum from which a changing speed is read
# A mesh and its harmonics are unmistakable over a drive's whole range; shaft harmonics are not.
GEARED_RANGE = (0.4, 1.3)
PLAIN_RANGE = (0.8, 1.2)
PATH_COST = 50.0  # in the comb's log heights, for each relative change of speed
PATH_SCORE = 1.0  # per frame; the best path through noise gets less
SHARPER = 0.3
RPM_CHANNEL_TOLERANCE = 0.015
LOCK_ORDERS = 0.4  # half the band around the line whose phase is followed
SHAFT_LOCK_ORDERS = 0.1  # a shaft harmonic wanders less, and needs the noise kept out
LOCK_HEIGHT = 2.5
WIDEST_SWING = 3.0  # of the speed within a stretch; more is a start or a stop


@dataclass(frozen=True)
class Tracked:
    """A stretch whose samples lie at even steps of the input shaft's angle."""

    samples: Float32s
    per_turn: float
    rpm: float
    speed_from: Literal["nominal", "spectrum", "sensor"]
    locked: bool = False  # the angle is good to a fraction of a tooth throughout

    @property
    def turns(self) -> float:
        return float(self.samples.shape[1] / self.per_turn)

    @cached_property
    def spectrum(self) -> NDArray[np.complex64]:
        """Bins are `1 / turns` orders apart."""
        return transform(self.samples)

    @cached_property
    def tapered(self) -> NDArray[np.complex64]:
        """The spectrum through a Hann window, scaled so that a line peaks at its amplitude."""
        tapered = 2 * self.spectrum
        tapered[:, 1:-1] -= self.spectrum[:, :-2] + self.spectrum[:, 2:]
        return tapered

    @cached_property
    def amplitudes(self) -> Float32s:
        return np.abs(self.tapered)

    @cached_property
    def ratios(self) -> Float32s:
        """The amplitudes over their floor."""
        return prominence(self.amplitudes, max(FLOOR_BINS, int(2 * self.turns)))

    def lines(self, orders: Float64s, slack: float = 0.0) -> tuple[Float64s, Float64s]:
        """The RMS of each line and its ratio to the floor, (channels, orders); 0 out of range.

        `slack` is how far, as a share of its order, a line may have wandered.
        """
        places = orders * self.turns
        reach = 2 + slack * places
        offsets = np.arange(-int(reach.max()), int(reach.max()) + 1)
        bins = np.rint(places).astype(np.int64)[:, None] + offsets
        last = self.amplitudes.shape[1] - 1
        counted = (np.abs(offsets) <= reach[:, None]) & ((places >= 3) & (places < last))[:, None]
        bins = bins.clip(0, last)
        powers = self.amplitudes[:, bins].astype(np.float64) ** 2 * counted
        power, heights = powers.sum(axis=2), (self.ratios[:, bins] * counted).max(axis=2)
        if not slack:
            # A peak that lies to one side is some other line.
            heights *= np.abs((powers * (bins - places[:, None])).sum(axis=2)) <= power / 2
        # A Hann window spreads a line's power over 1.5 bins.
        return np.sqrt(power / 3), heights.astype(np.float64)


def track(machine: Machine, stretch: Stretch, rate: float) -> Tracked | None:
    """None where the speed is unknown, or the stretch is too short or holds a start or stop."""
    count = stretch.samples.shape[1]
    if count < FEWEST_SAMPLES:
        return None
    samples = np.ascontiguousarray(stretch.samples, np.float32)
    samples = samples - samples.mean(axis=1, keepdims=True)
    samples[~np.isfinite(samples).all(axis=1)] = 0  # such a channel is a sensor fault, not evidence
    if stretch.turns is not None:
        return _from_sensor(machine, samples, rate, stretch.turns)
    rpm = stretch.rpm or machine.rpm
    if not rpm or not FEWEST_TURNS <= count / rate * rpm / 60 <= count / 4:
        return None
    return _from_spectrum(machine, samples, rate, rpm)


def _from_sensor(
    machine: Machine, samples: Float32s, rate: float, turns: Float64s
) -> Tracked | None:
    advances = np.diff(turns[:: len(turns) // 16])
    turning = FEWEST_TURNS <= turns[-1] - turns[0] <= len(turns) / 4
    if not (turning and advances.max() <= WIDEST_SWING * advances.min()):
        return None
    if machine.indices("tacho"):
        return _resampled(samples, rate, turns, "sensor", locked=True)
    # A drive's speed output is a little off, and lags.
    tracked = _resampled(samples, rate, turns, "sensor")
    rpm = _steady_rpm(
        machine,
        tracked.samples,
        tracked.per_turn * tracked.rpm / 60,
        tracked.rpm,
        RPM_CHANNEL_TOLERANCE,
    )
    if rpm is None:
        return tracked
    return _lock(machine, samples, rate, turns * (rpm / tracked.rpm), "sensor")


def _from_spectrum(machine: Machine, samples: Float32s, rate: float, nominal: float) -> Tracked:
    rpm = _steady_rpm(machine, samples, rate, nominal, NOMINAL_TOLERANCE)
    speed, count = rpm or nominal, prev_good_size(samples.shape[1], True)
    steady = Tracked(samples[:, :count], 60 * rate / speed, speed, "spectrum" if rpm else "nominal")
    if (turns := _follow(machine, samples, rate, nominal)) is not None:
        followed = _lock(machine, samples, rate, turns, "spectrum")
        if _sharpness(machine, followed) > _sharpness(machine, steady) + SHARPER:
            return followed
    if rpm and machine.gear_pairs:
        turns = np.arange(samples.shape[1]) * (rpm / 60 / rate)
        return _lock(machine, samples, rate, turns, "spectrum")
    return steady


def _resampled(
    samples: Float32s,
    rate: float,
    turns: Float64s,
    speed_from: Literal["spectrum", "sensor"],
    locked: bool = False,
) -> Tracked:
    total = float(turns[-1] - turns[0])
    count = good_size(len(turns), True)  # a length whose transform is fast
    per_turn = (count - 1) / total
    rpm = 60 * rate * total / (len(turns) - 1)
    return Tracked(resample_by_angle(samples, turns, per_turn), per_turn, rpm, speed_from, locked)


def _steady_rpm(
    machine: Machine, samples: Float32s, rate: float, nominal: float, tolerance: float
) -> float | None:
    segment = prev_good_size(min(samples.shape[1], int(STEADY_TURNS * 60 * rate / nominal)), True)
    psd = welch(samples, rate, segment)
    return SpeedSearch(machine, rate / segment, psd.shape[1], tolerance).refine(psd, nominal)


def _sharpness(machine: Machine, tracked: Tracked) -> float:
    """Following one wandering tone sharpens that tone alone; the true speed sharpens them all."""
    orders, meshes = speed_lines(machine, tracked.turns, tracked.spectrum.shape[1])
    if not len(orders):
        return 0.0
    heights = tracked.lines(orders, 1e-4)[1].mean(axis=0)
    scores = np.log(np.maximum(heights / VISIBLE, 1))
    # High orders alone may be a bearing line and its sidebands.
    return float(scores.sum() - scores.max()) if scores[: meshes + 2].any() else 0.0


def _follow(machine: Machine, samples: Float32s, rate: float, nominal: float) -> Float64s | None:
    """The angle along the best path through a spectrogram, if that beats any steady speed."""
    count = samples.shape[1]
    frame = good_size(int(FRAME_TURNS * 60 * rate / nominal), True)
    turns = frame / rate * nominal / 60
    orders, meshes = speed_lines(machine, turns, frame // 2)
    if count < 1.5 * frame or not len(orders):
        return None
    slowest, fastest = GEARED_RANGE if meshes > 1 else PLAIN_RANGE
    step = 1 / (turns * orders.max())  # a bin, at the highest line
    shares = np.exp(np.arange(np.log(slowest), np.log(fastest), min(step, 0.002)))
    starts = np.linspace(0, count - frame, round(2 * count / frame) - 1).astype(np.int64)
    top = int(turns * orders.max() * fastest) + FLOOR_BINS
    ratios = np.stack([_frame_ratios(samples[:, at : at + frame], top) for at in starts])
    scores = comb_scores(ratios, orders, turns * shares)
    path = best_path(scores, PATH_COST * np.log(shares[1] / shares[0]))

    near = np.abs(shares - 1) <= NOMINAL_TOLERANCE
    followed = scores[np.arange(len(path)), path].mean()
    steady = scores[:, near].mean(axis=0).max()
    # Half or a third of the true speed also fits many lines, so a far path must be far better.
    if followed < max(PATH_SCORE, steady * (1.02 if near[path].any() else 2.0)):
        return None
    middles, found = starts + frame / 2, shares[path]
    if not meshes:
        # Low harmonics place each frame only roughly, and a rotor's inertia keeps speed smooth.
        found = np.polynomial.Chebyshev.fit(middles, found, max(1, len(path) // 3))(middles)
    speeds = extend_line(np.arange(count, dtype=np.float64), middles, found)
    return np.cumsum(speeds.clip(slowest / 2)) * (nominal / 60 / rate)


def _frame_ratios(frame: Float32s, top: int) -> Float32s:
    amplitudes = np.abs(transform(frame * _hann(frame.shape[1]))[:, :top])
    return np.asarray(prominence(amplitudes, FLOOR_BINS).mean(axis=0))


@lru_cache(maxsize=4)
def _hann(length: int) -> Float32s:
    return np.hanning(length).astype(np.float32)


def _lock(
    machine: Machine,
    samples: Float32s,
    rate: float,
    turns: Float64s,
    speed_from: Literal["spectrum", "sensor"],
) -> Tracked:
    """Correct a rough angle by the phase of the line that tells it best (Bonnardot, 2005)."""
    rough = _resampled(samples, rate, turns, speed_from)
    orders, meshes = speed_lines(machine, rough.turns, rough.spectrum.shape[1])
    # Higher mesh harmonics would wander out of the band.
    orders = np.delete(orders, np.s_[len(machine.gear_pairs) : meshes])
    half = max(3, int((LOCK_ORDERS if meshes else SHAFT_LOCK_ORDERS) * rough.turns))
    orders = orders[(orders * rough.turns > half + 1)]
    orders = orders[orders * rough.turns < rough.spectrum.shape[1] - half - 1]
    if not len(orders):
        return rough
    offsets = np.arange(-half, half + 1)
    centres = np.rint(orders * rough.turns).astype(np.int64)
    shape = np.cos(np.pi / 2 * offsets / (half + 1)) ** 2
    # The band's power over that of its noise: what decides whether the phase can slip.
    heights = np.sqrt((rough.ratios[:, centres[:, None] + offsets] ** 2) @ shape / shape.sum())
    merits = np.where(heights >= LOCK_HEIGHT, heights * orders, 0)
    channel, line = np.unravel_index(merits.argmax(), merits.shape)
    if not merits[channel, line]:
        return rough

    points = good_size(16 * half, False)
    baseband = np.zeros(points, np.complex128)
    baseband[offsets] = rough.tapered[channel, centres[line] + offsets] * shape
    phases = np.unwrap(np.angle(np.fft.ifft(baseband))) / (2 * np.pi)
    shares = np.arange(points) / points
    true_turns = (centres[line] * shares + phases) / orders[line]
    # The window leaves no phase to read at the two ends.
    edge = min(points // 4, max(points // 16, points // half))
    inner = np.s_[edge : points - edge]
    places, true_turns = shares[inner] * rough.turns, true_turns[inner]
    if (np.diff(true_turns) <= 0).any():
        return rough
    stride = max(1, len(places) // 64) * 2
    knots = np.r_[0, stride : len(places) - stride, len(places) - 1]
    corrected = extend_line(turns - turns[0], places[knots], true_turns[knots])
    return _resampled(samples, rate, corrected, speed_from, locked=True)
