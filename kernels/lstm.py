"""One LSTM layer and a two-class softmax (Hochreiter and Schmidhuber, with a forget gate).

    i, f, o = σ(W·[x, h] + b)     g = tanh(W·[x, h] + b)     c = f·c + i·g     h = o·tanh(c)

Units lie in vector lanes, so a single sequence wastes none. Several sequences take each step
together, which keeps the processor busy while one waits for its own last result.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import inline_kernel, kernel
from gearwarden.kernels.lanes import LANES, Lanes, load, store, where_less

Float32s = NDArray[np.float32]

GATES = 4  # input, forget, cell, output
GROUP = 2 * LANES  # units whose gates fill eight registers
COLUMNS = GATES * GROUP
TOGETHER = 16
CACHE_LINE = 64


def pack_weights(weights: Float32s, bias: Float32s) -> Float32s:
    """Lay out (gates, units, inputs + units) weights and (gates, units) biases for the kernel.

    The result is (groups, 1 + inputs + units, COLUMNS), bias first.
    """
    rows = np.concatenate([bias[:, :, None], weights], axis=2)
    rows[[0, 1, 3]] /= 2  # σ(x) = (1 + tanh(x / 2)) / 2
    rows = np.pad(rows, ((0, 0), (0, -rows.shape[1] % GROUP), (0, 0)))
    grouped = rows.reshape(GATES, -1, GROUP, rows.shape[2]).transpose(1, 3, 0, 2)
    # A load that straddles two cache lines costs double.
    spare = np.empty(grouped.size + CACHE_LINE, np.float32)
    packed = spare[-spare.ctypes.data % CACHE_LINE // spare.itemsize :][: grouped.size]
    packed[:] = grouped.ravel()
    return packed.reshape(len(grouped), -1, COLUMNS)


@inline_kernel
def _tanh(x: Lanes) -> Lanes:
    """A minimax fraction, within 2e-6."""
    x = where_less(x, -7.0, -7.0, x)
    x = where_less(7.0, x, 7.0, x)
    xx = x * x
    above = ((0.0276077289 * xx + 15.9956995) * xx + 864.225352) * xx + 7024.95569
    below = ((xx + 148.031233) * xx + 3205.78303) * xx + 7024.98599
    return x * above / below


@inline_kernel
def _sum_gates(packed: Float32s, group: int, known: Float32s, row: int, gates: Float32s) -> None:
    """The gates of one group of units, from a sequence's [x, h] in a row of `known`."""
    at = group * packed.shape[1] * COLUMNS
    s0, s1 = load(packed, at), load(packed, at + LANES)
    s2, s3 = load(packed, at + 2 * LANES), load(packed, at + 3 * LANES)
    s4, s5 = load(packed, at + 4 * LANES), load(packed, at + 5 * LANES)
    s6, s7 = load(packed, at + 6 * LANES), load(packed, at + 7 * LANES)
    for k in range(packed.shape[1] - 1):
        at += COLUMNS
        value = known[row, k]
        s0 += value * load(packed, at)
        s1 += value * load(packed, at + LANES)
        s2 += value * load(packed, at + 2 * LANES)
        s3 += value * load(packed, at + 3 * LANES)
        s4 += value * load(packed, at + 4 * LANES)
        s5 += value * load(packed, at + 5 * LANES)
        s6 += value * load(packed, at + 6 * LANES)
        s7 += value * load(packed, at + 7 * LANES)
    at = (row * packed.shape[0] + group) * COLUMNS
    store(gates, at, s0)
    store(gates, at + LANES, s1)
    store(gates, at + 2 * LANES, s2)
    store(gates, at + 3 * LANES, s3)
    store(gates, at + 4 * LANES, s4)
    store(gates, at + 5 * LANES, s5)
    store(gates, at + 6 * LANES, s6)
    store(gates, at + 7 * LANES, s7)


@kernel
def lstm_probabilities(sequences: Float32s, packed: Float32s, head: Float32s) -> Float32s:
    """P(class 1) of each (steps, inputs) sequence.

    `head` is class 1's dense weights less class 0's, then the same of their biases.
    """
    count, steps, inputs = sequences.shape
    groups, units = packed.shape[0], head.size - 1
    width = inputs + groups * GROUP
    probabilities = np.empty(count, np.float32)
    known = np.empty((TOGETHER, width), np.float32)
    cells = np.empty(TOGETHER * groups * GROUP, np.float32)
    gates = np.empty(TOGETHER * groups * COLUMNS, np.float32)
    for first in range(0, count, TOGETHER):
        rows = min(TOGETHER, count - first)
        known.fill(0)
        cells.fill(0)
        for step in range(steps):
            for row in range(rows):
                for k in range(inputs):
                    known[row, k] = sequences[first + row, step, k]
                for group in range(groups):
                    _sum_gates(packed, group, known, row, gates)
            # Short loops of independent work let the slow divisions overlap.
            for vector in range(rows * groups * COLUMNS // LANES):
                store(gates, vector * LANES, _tanh(load(gates, vector * LANES)))
            for row in range(rows):
                for vector in range(2 * groups):
                    cell = row * groups * GROUP + vector * LANES
                    at = (row * groups + vector // 2) * COLUMNS + vector % 2 * LANES
                    admit = 0.5 * load(gates, at) + 0.5
                    keep = 0.5 * load(gates, at + GROUP) + 0.5
                    show = 0.5 * load(gates, at + 3 * GROUP) + 0.5
                    state = keep * load(cells, cell) + admit * load(gates, at + 2 * GROUP)
                    store(cells, cell, state)
                    store(known, row * width + inputs + vector * LANES, show * _tanh(state))
        for row in range(rows):
            logit = np.float64(head[units])
            for unit in range(units):
                logit += head[unit] * known[row, inputs + unit]
            probabilities[first + row] = 1 / (1 + math.exp(-logit))
    return probabilities
