"""Reads the shaft's speed and angle from the vibration itself, where no tacho gives them."""

from functools import lru_cache

import numpy as np

from gearwarden.kernels.envelope import fast_length, fast_length_within, transform
from gearwarden.kernels.spectrum import welch
from gearwarden.kernels.tones import best_path, comb_scores, prominence
from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.diagnosis.tracked import Tracked
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.speed import (
    FLOOR_BINS,
    HANN_LOBE_BINS,
    MESH_HARMONICS,
    NOMINAL_TOLERANCE,
    SHAFT_HARMONICS,
    VISIBLE,
    SpeedSearch,
)
from gearwarden.models.measure.tacho import extend_line

STEADY_TURNS = 32  # in each spectrum from which a steady speed is read
FRAME_TURNS = 12  # in each spectrum from which a changing speed is read
# A mesh and its harmonics are unmistakable over a drive's whole range; shaft harmonics are not.
GEARED_RANGE = (0.4, 1.3)
PLAIN_RANGE = (0.8, 1.2)
PATH_COST = 50.0  # in the comb's log heights, for each relative change of speed
PATH_SCORE = 1.0  # per frame; the best path through noise gets less
LOCK_ORDERS = 0.4  # half the band around the mesh line whose phase is followed
SHAFT_LOCK_ORDERS = 0.1  # a shaft harmonic wanders less, and needs the noise kept out
LOCK_HEIGHT = 2.5


def exact_meshes(machine: Machine) -> list[float]:
    """The orders of the meshes of gear pairs that no belt parts from the input shaft."""
    shafts = machine.shafts()
    return [machine.mesh_order(pair) for pair in machine.gear_pairs if not shafts[pair.name].below]


def speed_lines(machine: Machine, turns: float, bins: int) -> tuple[Float64s, int]:
    """The orders that show the speed in a spectrum of `turns` turns, and how many are meshes.

    Mesh lines come first. Lines that the spectrum cannot hold or tell apart are left out.
    """
    fundamentals = exact_meshes(machine)
    meshes = [k * order for k in range(1, MESH_HARMONICS + 1) for order in fundamentals]
    meshes = [order for order in meshes if 2 * HANN_LOBE_BINS <= order * turns < bins - 3]
    shafts = range(1, SHAFT_HARMONICS + 1) if turns >= HANN_LOBE_BINS else ()
    orders = list(dict.fromkeys(meshes))[:12]
    count = len(orders)
    orders += [k for k in shafts if k * turns < bins - 3 and k not in orders]
    return np.array(orders, np.float64), count


def steady_rpm(
    machine: Machine, samples: Float32s, rate: float, nominal: float, tolerance: float
) -> float | None:
    segment = fast_length_within(min(samples.shape[1], STEADY_TURNS * 60 * rate / nominal))
    psd = welch(samples, rate, segment)
    return SpeedSearch(machine, rate / segment, psd.shape[1]).follow(psd, nominal, tolerance)


def sharpness(machine: Machine, tracked: Tracked, nominal: float) -> float:
    """Following one wandering tone sharpens that tone alone; the true speed sharpens them all."""
    orders, meshes = speed_lines(machine, tracked.turns, tracked.spectrum.shape[1])
    if not len(orders):
        return 0.0
    scores = np.log(np.maximum(tracked.lines(orders, 1e-4)[1].mean(axis=0) / VISIBLE, 1))
    # Another shaft's harmonics could pass for the input's, and high orders alone may be a
    # bearing line with its sidebands.
    near = PLAIN_RANGE[0] <= tracked.rpm / nominal <= PLAIN_RANGE[1]
    vouched = np.count_nonzero(scores[: meshes or 2]) >= (1 if near else 2)
    scores[meshes:] /= 2 if meshes else 1
    return float(scores.sum() - scores.max()) if vouched else 0.0


def follow(machine: Machine, samples: Float32s, rate: float, nominal: float) -> list[Float64s]:
    """The angle along the best paths through a spectrogram, where they beat any steady speed."""
    count = samples.shape[1]
    frame = fast_length(FRAME_TURNS * 60 * rate / nominal)
    turns = frame / rate * nominal / 60
    orders, meshes = speed_lines(machine, turns, frame // 2)
    if count < 1.5 * frame or not len(orders):
        return []
    slowest, fastest = GEARED_RANGE if meshes > 1 else PLAIN_RANGE
    step = min(1 / (turns * orders.max()), 0.002)  # a bin, at the highest line
    shares = np.exp(np.arange(np.log(slowest), np.log(fastest), step))
    starts = np.linspace(0, count - frame, round(2 * count / frame) - 1).astype(np.int64)
    top = int(turns * orders.max() * fastest) + FLOOR_BINS
    ratios = np.stack([_frame_ratios(samples[:, at : at + frame], top) for at in starts])
    scores = comb_scores(ratios, orders, turns * shares)
    as_stated = np.abs(shares - 1) <= NOMINAL_TOLERANCE
    steady = scores[:, as_stated].mean(axis=0).max()

    near = (PLAIN_RANGE[0] <= shares) & (shares <= PLAIN_RANGE[1])
    paths = [best_path(scores, PATH_COST * step)]
    if not near[paths[0]].all():
        paths.append(best_path(scores * near, PATH_COST * step))
    angles = []
    for path in paths:
        if scores[np.arange(len(path)), path].mean() < max(PATH_SCORE, 1.02 * steady):
            continue
        middles, found = starts + frame / 2, shares[path]
        if not meshes:
            if not as_stated[path].any():
                continue  # as likely a belt's other pulley, or the machine next door
            # Low harmonics place each frame only roughly, and inertia keeps the speed smooth.
            found = np.polynomial.Chebyshev.fit(middles, found, max(1, len(path) // 3))(middles)
        speeds = extend_line(np.arange(count, dtype=np.float64), middles, found).clip(slowest / 2)
        angles.append(np.cumsum(speeds * (nominal / 60 / rate), dtype=np.float64))
    return angles


def _frame_ratios(frame: Float32s, top: int) -> Float32s:
    amplitudes = np.abs(transform(frame * _hann(frame.shape[1]))[:, :top])
    return np.asarray(prominence(amplitudes, FLOOR_BINS).mean(axis=0))


@lru_cache(maxsize=4)
def _hann(length: int) -> Float32s:
    return np.hanning(length).astype(np.float32)


def lock(machine: Machine, rough: Tracked, angles: Float64s, scale: float = 1.0) -> Float64s | None:
    """Correct the angles of `rough` by the phase of the line that tells them best.

    The true speed is about `scale` times that of `rough`. The method is Bonnardot's (2005).
    """
    turns, bins = scale * rough.turns, rough.spectrum.shape[1]
    orders, meshes = speed_lines(machine, turns, bins)
    # Higher mesh harmonics would wander out of the band.
    orders = np.delete(orders, np.s_[len(exact_meshes(machine)) : meshes])
    half = max(3, int((LOCK_ORDERS if meshes else SHAFT_LOCK_ORDERS) * turns))
    orders = orders[(half + 1 < orders * turns) & (orders * turns < bins - half - 1)]
    if not len(orders):
        return None
    offsets = np.arange(-half, half + 1)
    centres = np.rint(orders * turns).astype(np.int64)
    shape = np.cos(np.pi / 2 * offsets / (half + 1)) ** 2
    # The band's power over that of its noise decides whether the phase can slip.
    heights = np.sqrt((rough.ratios[:, centres[:, None] + offsets] ** 2) @ shape / shape.sum())
    merits = np.where(heights >= LOCK_HEIGHT, heights * orders, 0)
    channel, line = np.unravel_index(merits.argmax(), merits.shape)
    if not merits[channel, line]:
        return None

    points = fast_length(8 * half)
    baseband = np.zeros(points, np.complex128)
    baseband[offsets] = rough.tapered(int(channel))[centres[line] + offsets] * shape
    phases = np.unwrap(np.angle(np.fft.ifft(baseband))) / (2 * np.pi)
    shares = np.arange(points) / points
    true_turns = (centres[line] * shares + phases) / orders[line]
    # The window leaves no phase to read at the two ends.
    edge = min(points // 4, max(points // 32, points // half))
    inner = np.s_[edge : points - edge]
    if (np.diff(true_turns[inner]) <= 0).any():
        return None
    return extend_line(angles, shares[inner] * rough.turns, true_turns[inner])
