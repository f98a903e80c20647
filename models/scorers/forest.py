"""Forests of decision trees, held as flat arrays."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from msgspec import Struct

from gearwarden.kernels import forest
from gearwarden.models.arrays import Float32s, Float64s, Int32s, check_array

MAX_NODES = 10_000_000
MAX_WIDTH = 100_000


class Forest(Struct, frozen=True, dict=True):
    """A row goes left where its value, rounded to float32, is at most the threshold."""

    width: int
    roots: Int32s
    features: Int32s
    thresholds: Float32s
    children: Int32s  # the left one, with the right one after it; a leaf names itself
    values: Float32s  # of the leaves

    halving: ClassVar[bool] = False

    def __post_init__(self) -> None:
        nodes = self.children.size
        if not (0 < nodes <= MAX_NODES and 0 < self.width <= MAX_WIDTH and self.roots.size):
            raise ValueError(f"a forest has 1 to {MAX_NODES} nodes and 1 to {MAX_WIDTH} features")
        check_array("roots", self.roots, np.int32, (None,), (0, nodes - 1))
        check_array("features", self.features, np.int32, (nodes,), (0, self.width - 1))
        check_array("thresholds", self.thresholds, np.float32, (nodes,))
        check_array("children", self.children, np.int32, (nodes,), (0, nodes - 1))
        check_array("values", self.values, np.float32, (nodes,), (0, 1e6))
        places = np.arange(nodes)
        left = self.children[self.children != places]
        reached = np.sort(np.concatenate([self.roots, left, left + 1]))
        if (self.children < places).any() or not np.array_equal(reached, places):
            raise ValueError("the nodes do not form trees, with children after their parents")

    def score(self, rows: Float64s) -> Float64s:
        """One value for each row of (rows, width); higher is more abnormal, and NaN gives NaN."""
        out = np.empty(len(rows))
        forest.mean_leaves(rows, self._packed, self.halving, out)
        return out

    @cached_property
    def _packed(self) -> forest.Words:
        return forest.pack(
            self.roots, self.features, self.thresholds, self.children, self.values, self.width
        )


class IsolationForest(Forest, frozen=True):
    """Scores 2^(-mean path length / usual path length): about 0.5 or less when normal, up to 1."""

    halving: ClassVar[bool] = True


class RandomForest(Forest, frozen=True):
    """Scores the probability of the second of two classes."""
