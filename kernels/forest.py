"""The mean leaf value of a forest, without a branch at any split.

Eight trees are walked at once, so that one's loads overlap the others'. A leaf is a node that
leads to itself. Values are compared as integers with the order of their float32, as scikit-learn
rounds rows to float32 too.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gearwarden.kernels.jit import inline_kernel, kernel
from gearwarden.kernels.signals import Float32s, Float64s

Int32s = NDArray[np.int32]
Words = NDArray[np.uint32]

_TOGETHER = 8
_NODE = 4  # words: feature, threshold, left child, leaf value
_ROW_BLOCK = 128
_SURE_LEVELS = 8  # walked without asking whether all trees are done; a whole isolation tree
_HEADER = 4  # words: trees, depth, width, unused; then the roots, then the nodes


def pack(
    roots: Int32s,
    features: Int32s,
    thresholds: Float32s,
    children: Int32s,
    values: Float32s,
    width: int,
) -> Words:
    """One array for the kernel. A right child follows its left one; a leaf is its own child."""
    places = np.arange(len(children))
    leaves = children == places
    depth, level = 0, roots[~leaves[roots]]
    while len(level):
        level = np.concatenate([children[level], children[level] + 1])
        depth, level = depth + 1, level[~leaves[level]]
    slots = -(-len(roots) // _TOGETHER) * _TOGETHER
    start = _HEADER + slots
    bits = (thresholds + np.float32(0)).view(np.uint32)
    nodes = np.stack(
        [
            features.astype(np.uint32),
            np.where(leaves, 0xFFFFFFFF, np.where(bits >> 31, ~bits, bits | 0x80000000)),
            (start + _NODE * children).astype(np.uint32),
            values.view(np.uint32),
        ],
        axis=1,
    )
    nothing = start + nodes.size  # a leaf worth 0 fills the last group of trees
    parts: list[ArrayLike] = [
        [len(roots), depth, width, 0],
        start + _NODE * roots,
        np.full(slots - len(roots), nothing),
        nodes.ravel(),
        [0, 0xFFFFFFFF, nothing, 0],
    ]
    return np.concatenate(parts).astype(np.uint32)


@kernel
def mean_leaves(rows: Float64s, forest: Words, halving: bool, out: Float64s) -> None:
    """The mean over trees of each row's leaf, or 2 to the minus that. NaN for a row with NaN."""
    trees, depth, width = np.int64(forest[0]), np.int64(forest[1]), np.int64(forest[2])
    if rows.shape[1] != width or len(out) != len(rows):
        raise ValueError("the rows are not as wide as those that the scorer was trained on")
    keys = np.empty((min(len(rows), _ROW_BLOCK), width), np.uint32)
    for block in range(0, len(rows), _ROW_BLOCK):
        count = min(_ROW_BLOCK, len(rows) - block)
        for row in range(count):
            missing = False
            for column in range(width):
                value = np.float32(rows[block + row, column])
                missing |= value != value
                bits = value.view(np.uint32)
                # Zero of either sign takes the key of +0.
                keys[row, column] = ~bits if value < 0 else bits | np.uint32(0x80000000)
            out[block + row] = np.nan if missing else 0.0
        for first in range(_HEADER, _HEADER + trees, _TOGETHER):
            for row in range(count):
                out[block + row] += _walk(forest, np.uint64(first), depth, keys[row])
    for row in range(len(rows)):
        out[row] = np.exp2(-out[row] / trees) if halving else out[row] / trees


@inline_kernel
def _walk(forest: Words, first: np.uint64, depth: np.int64, keys: Words) -> float:
    a, b = _word(forest, first, 0), _word(forest, first, 1)
    c, d = _word(forest, first, 2), _word(forest, first, 3)
    e, f = _word(forest, first, 4), _word(forest, first, 5)
    g, h = _word(forest, first, 6), _word(forest, first, 7)
    before = np.uint64(0)
    for level in range(depth):
        if level >= _SURE_LEVELS:
            # Children lie after their parents, so the sum stands still only at eight leaves.
            progress = a + b + c + d + e + f + g + h
            if progress == before:
                break
            before = progress
        a, b = _step(forest, a, keys), _step(forest, b, keys)
        c, d = _step(forest, c, keys), _step(forest, d, keys)
        e, f = _step(forest, e, keys), _step(forest, f, keys)
        g, h = _step(forest, g, keys), _step(forest, h, keys)
    leaves = 0.0
    for node in (a, b, c, d, e, f, g, h):
        leaves += float(np.uint32(_word(forest, node, 3)).view(np.float32))
    return leaves


@inline_kernel
def _word(forest: Words, node: np.uint64, offset: int) -> np.uint64:
    # Unsigned positions spare numba's check for counting from the end.
    return np.uint64(forest[node + np.uint64(offset)])


@inline_kernel
def _step(forest: Words, node: np.uint64, keys: Words) -> np.uint64:
    right = keys[_word(forest, node, 0)] > _word(forest, node, 1)
    return _word(forest, node, 2) + np.uint64(_NODE) * np.uint64(right)
