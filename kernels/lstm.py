"""One LSTM layer, with a forget gate, and a two-class softmax.

    i, f, o = σ(W·[x, h] + b)     g = tanh(W·[x, h] + b)     c = f·c + i·g     h = o·tanh(c)

A full batch has a sequence in each vector lane. That would waste most lanes on the few sequences
that are left over, so those run one at a time with their units in the lanes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import borrowing_kernel, inline_kernel, kernel
from gearwarden.kernels.lanes import WIDE, Lanes, load_wide, repeat, store, where_less

Float32s = NDArray[np.float32]

GATES = 4  # input, forget, cell, output
PAIR = 2 * WIDE  # four gates of two vectors each are enough sums to keep the processor busy


class Packed(NamedTuple):
    by_unit: Float32s  # (units, 1 + inputs + units, GATES), bias first
    by_lane: Float32s  # (units / PAIR, 1 + inputs + units, GATES, PAIR)


def pack_weights(weights: Float32s, bias: Float32s) -> Packed:
    """Lay out (gates, units, inputs + units) weights and (gates, units) biases for the kernel."""
    rows = np.concatenate([bias[:, :, None], weights], axis=2)
    rows[[0, 1, 3]] /= 2  # σ(x) = (1 + tanh(x / 2)) / 2
    padded = np.pad(rows, ((0, 0), (0, -rows.shape[1] % PAIR), (0, 0)))
    grouped = padded.reshape(GATES, -1, PAIR, rows.shape[2])
    return Packed(rows.transpose(1, 2, 0).copy(), grouped.transpose(1, 3, 0, 2).copy())


def lstm_probabilities(sequences: Float32s, weights: Packed, head: Float32s) -> Float32s:
    """P(class 1) of each (steps, inputs) sequence.

    `head` is class 1's dense weights less class 0's, then the same of their biases.
    """
    return _probabilities(sequences, weights.by_unit, weights.by_lane, head)


@kernel
def _probabilities(
    sequences: Float32s, by_unit: Float32s, by_lane: Float32s, head: Float32s
) -> Float32s:
    count, _, inputs = sequences.shape
    units, probabilities = len(by_unit), np.empty(count, np.float32)
    # [x, h], c and the gates' sums. In a batch, each value is a row with a column per sequence.
    known = np.empty((inputs + units) * PAIR, np.float32)
    cells = np.empty(units * PAIR, np.float32)
    sums = np.empty(GATES * units * PAIR, np.float32)
    first = 0
    while first < count:
        known.fill(0)
        cells.fill(0)
        together = PAIR if count - first >= PAIR else 1
        if together == PAIR:
            _run_batch(sequences, first, by_unit, known, cells, sums)
        else:
            _run_one(sequences, first, by_lane, known, cells, sums)
        for column in range(together):
            logit = np.float64(head[units])
            for unit in range(units):
                logit += head[unit] * known[(inputs + unit) * together + column]
            probabilities[first + column] = 1 / (1 + math.exp(-logit))
        first += together
    return probabilities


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
def _store_sums(sums: Float32s, vector: int, i: Lanes, f: Lanes, g: Lanes, o: Lanes) -> None:
    at = vector * GATES * WIDE
    store(sums, at, i)
    store(sums, at + WIDE, f)
    store(sums, at + 2 * WIDE, g)
    store(sums, at + 3 * WIDE, o)


@inline_kernel
def _advance(sums: Float32s, vectors: int, cells: Float32s, known: Float32s, hidden: int) -> None:
    """From the gates' sums, the new c and h. Two short loops let the slow divisions overlap."""
    for vector in range(vectors):
        at = vector * GATES * WIDE
        admit = 0.5 * _tanh(load_wide(sums, at)) + 0.5
        keep = 0.5 * _tanh(load_wide(sums, at + WIDE)) + 0.5
        news = _tanh(load_wide(sums, at + 2 * WIDE))
        store(cells, vector * WIDE, keep * load_wide(cells, vector * WIDE) + admit * news)
    for vector in range(vectors):
        show = 0.5 * _tanh(load_wide(sums, (vector * GATES + 3) * WIDE)) + 0.5
        store(known, hidden + vector * WIDE, show * _tanh(load_wide(cells, vector * WIDE)))


@borrowing_kernel
def _run_batch(
    sequences: Float32s, first: int, w: Float32s, known: Float32s, cells: Float32s, sums: Float32s
) -> None:
    _, steps, inputs = sequences.shape
    like = load_wide(cells, 0)  # only for its width
    for step in range(steps):
        for k in range(inputs):
            for column in range(PAIR):
                known[k * PAIR + column] = sequences[first + column, step, k]
        for unit in range(len(w)):
            i0 = i1 = repeat(w[unit, 0, 0], like)
            f0 = f1 = repeat(w[unit, 0, 1], like)
            g0 = g1 = repeat(w[unit, 0, 2], like)
            o0 = o1 = repeat(w[unit, 0, 3], like)
            for k in range(1, w.shape[1]):
                low, high = load_wide(known, k * PAIR - PAIR), load_wide(known, k * PAIR - WIDE)
                i0, i1 = i0 + w[unit, k, 0] * low, i1 + w[unit, k, 0] * high
                f0, f1 = f0 + w[unit, k, 1] * low, f1 + w[unit, k, 1] * high
                g0, g1 = g0 + w[unit, k, 2] * low, g1 + w[unit, k, 2] * high
                o0, o1 = o0 + w[unit, k, 3] * low, o1 + w[unit, k, 3] * high
            _store_sums(sums, 2 * unit, i0, f0, g0, o0)
            _store_sums(sums, 2 * unit + 1, i1, f1, g1, o1)
        _advance(sums, 2 * len(w), cells, known, inputs * PAIR)


@borrowing_kernel
def _run_one(
    sequences: Float32s, which: int, w: Float32s, known: Float32s, cells: Float32s, sums: Float32s
) -> None:
    _, steps, inputs = sequences.shape
    for step in range(steps):
        for k in range(inputs):
            known[k] = sequences[which, step, k]
        for group in range(len(w)):
            row = group * w.shape[1] * GATES * PAIR
            i0, i1 = load_wide(w, row), load_wide(w, row + WIDE)
            f0, f1 = load_wide(w, row + 2 * WIDE), load_wide(w, row + 3 * WIDE)
            g0, g1 = load_wide(w, row + 4 * WIDE), load_wide(w, row + 5 * WIDE)
            o0, o1 = load_wide(w, row + 6 * WIDE), load_wide(w, row + 7 * WIDE)
            for k in range(w.shape[1] - 1):
                row += GATES * PAIR
                x = known[k]
                i0, i1 = i0 + x * load_wide(w, row), i1 + x * load_wide(w, row + WIDE)
                f0, f1 = (
                    f0 + x * load_wide(w, row + 2 * WIDE),
                    f1 + x * load_wide(w, row + 3 * WIDE),
                )
                g0, g1 = (
                    g0 + x * load_wide(w, row + 4 * WIDE),
                    g1 + x * load_wide(w, row + 5 * WIDE),
                )
                o0, o1 = (
                    o0 + x * load_wide(w, row + 6 * WIDE),
                    o1 + x * load_wide(w, row + 7 * WIDE),
                )
            _store_sums(sums, 2 * group, i0, f0, g0, o0)
            _store_sums(sums, 2 * group + 1, i1, f1, g1, o1)
        _advance(sums, 2 * len(w), cells, known, inputs)
