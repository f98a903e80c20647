"""Gravity as a check on an accelerometer's stated unit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.units import STANDARD_GRAVITY, find_unit

FEWEST_SAMPLES = 32
TOLERANCE = 0.1  # cheap sensors are several percent off in gain and in offset

# What one g reads as.
_GRAVITY_IN = [
    ("g", 1.0),
    ("m/s2", STANDARD_GRAVITY),
    ("mg", 1e3),
    ("mm/s2", 1e3 * STANDARD_GRAVITY),
]
# Digital sensors count it as a power of two. So many offsets are near one that it takes three axes.
_GRAVITY_IN_COUNTS = [("counts", 2.0**bits) for bits in range(8, 15)]


def gravity_in_another_unit(
    samples: NDArray[np.floating[Any]], names: Sequence[str], units: Sequence[str]
) -> str | None:
    """Why the stated unit must be wrong, or None. `samples` is (samples, channels), in `units`.

    Give waveforms only: an RMS level of 9.8 g is no offset. Channels that are no acceleration
    are passed over. The sentence names the channel and the likely unit; add what to set.
    """
    if len(samples) < FEWEST_SAMPLES:
        return None
    stated = [find_unit(unit) for unit in units]
    one_g = {
        i: STANDARD_GRAVITY / unit.scale
        for i, unit in enumerate(stated)
        if unit and unit.quantity == "acceleration"
    }
    axes = list(one_g)
    # Gravity is steady, so both halves must show it.
    half = len(samples) // 2
    means = np.array([np.einsum("ij->j", part) / len(part) for part in np.split(samples, [half])])
    threes = [axes[i : i + 3] for i in range(0, len(axes) - 2, 3)]
    for group in [*threes, *([axis] for axis in axes)]:
        expected = one_g[group[0]]
        first, second = np.sqrt(np.square(means[:, group]).sum(axis=1)).tolist()
        # One axis may read any part of gravity, by its tilt. Only all three can read too little.
        is_possible = first < 3 * expected and (len(group) == 1 or first > expected / 3)
        if is_possible or any(one_g[axis] != expected for axis in group):
            continue
        for unit, gravity in _GRAVITY_IN + (_GRAVITY_IN_COUNTS if group[1:] else []):
            if abs(first / gravity - 1) < TOLERANCE and abs(second / gravity - 1) < TOLERANCE:
                strongest = max(group, key=lambda axis: abs(means[0, axis]))
                if np.ptp(samples[:, strongest]) > 0:  # else it is stuck, which is another fault
                    return (
                        f"channel {names[strongest]!r} shows a steady {first:,.4g} "
                        f"{units[strongest]}, which is gravity in {unit}, not in {units[strongest]}"
                    )
    return None
