"""The windows that a sequence classifier learns from, in bounded memory."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gearwarden.models.arrays import Float32s
from gearwarden.models.lstm.model import centred
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.features import Measurer
from gearwarden.models.measure.windows import Window, window_length
from gearwarden.tools.training.observations import TrainingWindows

MAX_VALUES = 1 << 24  # of one class
MIN_KEPT = 20
TIME_BLOCKS = 10
HELD_OUT_BLOCKS = (2, 7)
MIN_WINDOWS = 4
# A window this far below the loud healthy ones is a stopped machine, which belongs to no class.
STOPPED_SHARE = 0.1


def read_windows(
    machine: Machine, rate: float, paths: Sequence[Path], rows: list[int], skip: float = 0.0
) -> Float32s:
    """(windows, samples, channels) in order of time; an even spread where there are too many."""
    length = window_length(machine, rate)
    most = max(MAX_VALUES // (length * len(rows)), MIN_KEPT)
    channels = [machine.indices("waveform")[row] for row in rows]
    kept: list[Float32s] = []
    stride = 1
    for number, window in enumerate(_selected_windows(machine, rate, paths, skip)):
        if number % stride == 0:
            kept.append(centred(window.samples, channels))
            if len(kept) > most:
                kept, stride = kept[::2], 2 * stride
    finite = [window for window in kept if np.isfinite(window).all()]
    return np.array(finite, np.float32).reshape(-1, length, len(rows))


def running(windows: Float32s, healthy: Float32s) -> Float32s:
    if not len(healthy):
        return windows
    loud = np.quantile(healthy.std(axis=1), 0.9, axis=0)
    return windows.compress((windows.std(axis=1) > STOPPED_SHARE * loud).any(axis=1), axis=0)


def split_in_time(windows: Float32s) -> tuple[Float32s, Float32s]:
    """Windows to learn from, and two unbroken blocks of time to validate on."""
    count = len(windows)
    held_out = np.zeros(count, np.bool_)
    for block in HELD_OUT_BLOCKS:
        held_out[count * block // TIME_BLOCKS :][: math.ceil(count / TIME_BLOCKS)] = True
    return windows[~held_out], windows[held_out]


def spread(items: Float32s, most: int) -> Float32s:
    """At most so many, evenly spaced."""
    count = min(most, len(items))
    return items[np.arange(count) * len(items) // count]


def _selected_windows(
    machine: Machine, rate: float, paths: Sequence[Path], skip: float
) -> Iterator[Window]:
    point = machine.operating_point
    measurer = Measurer(machine, rate) if point.rpm or point.load else None
    for window in TrainingWindows(machine, rate, paths, "reading for the LSTM", skip):
        found = measurer.measure(window) if measurer else None
        if found is None or point.holds(found.rpm or machine.rpm, found.load):
            yield window
