"""The simulator's per-sample work.

Slow quantities (angle, level) arrive at knots STEP samples apart and are joined by straight lines,
so a signal of n·STEP samples has n + 1 knots.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import kernel
from gearwarden.kernels.lanes import LANES, load, store, total

STEP = 64
STRIKE_TAPS = 8
# Tones fade out between these shares of the sample rate, as behind an anti-alias filter.
PASS_EDGE = 0.45
STOP_EDGE = 0.49

Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]
Int64s = NDArray[np.int64]


@kernel
def add_tones(
    out: Float32s,
    turns: Float64s,
    levels: Float64s,
    orders: Float64s,
    amplitudes: Float64s,
    phases: Float64s,
) -> None:
    """Add level · Σ amplitude · cos 2π(order · turns + phase). Orders must ascend."""
    for knot in range(turns.size - 1):
        level = levels[knot]
        level_slope = (levels[knot + 1] - level) / STEP
        if level == 0 and level_slope == 0:
            continue
        turns_per_sample = (turns[knot + 1] - turns[knot]) / STEP
        piece = out[knot * STEP : (knot + 1) * STEP]
        for tone in range(orders.size):
            frequency = orders[tone] * turns_per_sample
            if frequency >= STOP_EDGE:
                break
            gain = amplitudes[tone] * min(1.0, (STOP_EDGE - frequency) / (STOP_EDGE - PASS_EDGE))
            cycles = orders[tone] * turns[knot] + phases[tone]
            first, advance = np.float32(cycles - np.floor(cycles)), np.float32(frequency)
            size, growth = np.float32(gain * level), np.float32(gain * level_slope)
            for i in range(STEP):
                at = np.float32(np.int32(i))
                phase = first + advance * at
                # cos 2πp = sin 2πx, with x folded into ±1/4; the polynomial is good to 1e-6.
                x = np.float32(0.25) - abs(phase - np.rint(phase))
                xx = x * x
                wave = np.float32(81.340768) - np.float32(70.993433) * xx
                wave = x * (np.float32(6.2831640) + xx * (np.float32(-41.337142) + xx * wave))
                piece[i] += (size + growth * at) * wave


@kernel
def add_noise(out: Float32s, levels: Float64s, pool: Float32s, offsets: Int64s) -> None:
    """Add white noise: each step sums two stretches of a Gaussian pool, at random offsets.

    That is ten times cheaper than drawing every sample, and as Gaussian.
    """
    for knot in range(levels.size - 1):
        level = np.float32(levels[knot] * math.sqrt(0.5))
        piece = out[knot * STEP : (knot + 1) * STEP]
        first, second = pool[offsets[2 * knot] :], pool[offsets[2 * knot + 1] :]
        for i in range(STEP):
            piece[i] += level * (first[i] + second[i])


@kernel
def add_strikes(out: Float32s, positions: Float64s, sizes: Float64s) -> None:
    """Add band-limited impulses between samples, half of STRIKE_TAPS late."""
    half = STRIKE_TAPS // 2
    for strike in range(positions.size):
        first = int(positions[strike]) + 1
        for i in range(first, min(first + STRIKE_TAPS, out.size)):
            angle = math.pi * (i - half - positions[strike])
            sinc = math.sin(angle) / angle if abs(angle) > 1e-9 else 1.0
            out[i] += sizes[strike] * sinc * math.cos(angle / STRIKE_TAPS)


@kernel
def add_ringing(
    out: Float32s, force: Float32s, strikes: Float32s, modes: Float64s, state: Float64s
) -> None:
    """Add the response of band-pass resonators, one in each lane.

    The rows of `modes` are two feedback coefficients, then the weights of force and strikes.
    Those of `state` are the last two values.
    """
    feedback, damping = load(modes, 0), load(modes, LANES)
    pushed, struck = load(modes, 2 * LANES), load(modes, 3 * LANES)
    now, before = load(state, 0), load(state, LANES)
    for i in range(out.size):
        after = feedback * now + (damping * before + (pushed * force[i] + struck * strikes[i]))
        out[i] += np.float32(total(after - before))
        now, before = after, now
    store(state, 0, now)
    store(state, LANES, before)


@kernel
def follow(targets: Float64s, share: float, start: float) -> None:
    """In place, a first-order lag that closes `share` of the distance at each step."""
    targets[0] = start
    for i in range(1, targets.size):
        targets[i] = targets[i - 1] + share * (targets[i] - targets[i - 1])
