"""A one-class support vector machine with an RBF kernel."""

import math
from functools import cached_property

import numpy as np
from msgspec import Struct

from gearwarden.kernels import osvm
from gearwarden.models.arrays import Float32s, Float64s, check_array

LARGEST_VALUE = 1e6  # of a standardised feature in training


class Osvm(Struct, frozen=True, dict=True):
    """The score is -ln Σ weight·exp(-gamma·|row - vector|²).

    It orders rows as the SVM's decision function does, but is never negative and goes on growing
    far from the training data, where that function is flat.
    """

    vectors: Float64s
    weights: Float64s  # they add up to 1
    gamma: float
    boundary: float  # the score on the SVM's own frontier

    def __post_init__(self) -> None:
        check_array(
            "vectors", self.vectors, np.float64, (None, None), (-LARGEST_VALUE, LARGEST_VALUE)
        )
        check_array("weights", self.weights, np.float64, (len(self.vectors),), (1e-300, 1))
        if not (self.vectors.size and 0 < self.gamma <= 1e6 and math.isfinite(self.boundary)):
            raise ValueError("a one-class SVM needs vectors, a positive gamma and a boundary")

    @property
    def width(self) -> int:
        return int(self.vectors.shape[1])

    def score(self, rows: Float64s) -> Float64s:
        """One value for each row of (rows, width); higher is more abnormal, and NaN gives NaN."""
        out = np.empty(len(rows))
        osvm.rbf_distances(rows, self._tiles, self.gamma, out)
        return out

    @cached_property
    def _tiles(self) -> Float32s:
        return osvm.pack(self.vectors, self.weights, self.gamma)
