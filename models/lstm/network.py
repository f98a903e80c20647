"""The trained network: an LSTM layer and a dense layer of two classes, with int8 weights."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from gearwarden.kernels.lstm import GATES, lstm_probabilities, pack_weights
from gearwarden.models.arrays import Float32s, Int8s, check_array
from gearwarden.models.machine.lstm_settings import MAX_UNITS

# From (sequences, steps, channels) to each sequence's probability of being abnormal.
Classifier = Callable[[Float32s], Float32s]


class Quantized(Struct, frozen=True):
    """A matrix as whole numbers, with one step size for each row."""

    counts: Int8s
    scales: Float32s

    def __post_init__(self) -> None:
        check_array("weights", self.counts, np.int8, (None, None))
        check_array("weight scales", self.scales, np.float32, (len(self.counts),), (1e-30, 1e6))

    @classmethod
    def of(cls, matrix: Float32s) -> "Quantized":
        scales = np.maximum(np.abs(matrix).max(axis=1) / 127, 1e-12).astype(np.float32)
        return cls(np.ascontiguousarray(np.rint(matrix / scales[:, None]), np.int8), scales)

    def values(self) -> Float32s:
        return self.counts.astype(np.float32) * self.scales[:, None]


class Network(Struct, frozen=True):
    """Rows run through the units of the input, forget, cell and output gates in turn."""

    input_weights: Quantized
    recurrent_weights: Quantized
    bias: Float32s
    dense_weights: Quantized  # of the normal class, then the abnormal one
    dense_bias: Float32s

    def __post_init__(self) -> None:
        rows = GATES * self.units
        if not 1 <= self.units <= MAX_UNITS:
            raise ValueError(f"an LSTM has 1 to {MAX_UNITS} units, not {self.units}")
        check_array("input weights", self.input_weights.counts, np.int8, (rows, None))
        check_array("recurrent weights", self.recurrent_weights.counts, np.int8, (rows, None))
        check_array("bias", self.bias, np.float32, (rows,))
        check_array("dense weights", self.dense_weights.counts, np.int8, (2, self.units))
        check_array("dense bias", self.dense_bias, np.float32, (2,))

    @property
    def inputs(self) -> int:
        return int(self.input_weights.counts.shape[1])

    @property
    def units(self) -> int:
        return int(self.recurrent_weights.counts.shape[1])

    def classifier(self, scales: Float32s) -> Classifier:
        """The numba engine, for samples that are still to be divided by `scales`."""
        weights = np.hstack([self.input_weights.values() / scales, self.recurrent_weights.values()])
        packed = pack_weights(weights.reshape(GATES, self.units, -1), self.bias.reshape(GATES, -1))
        normal, abnormal = np.column_stack([self.dense_weights.values(), self.dense_bias])
        head = abnormal - normal
        inputs = self.inputs

        def classify(sequences: Float32s) -> Float32s:
            if sequences.shape[2] != inputs:
                raise ValueError(f"the network takes {inputs} channels, not {sequences.shape[2]}")
            return lstm_probabilities(sequences, packed, head)

        return classify
