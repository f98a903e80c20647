"""The sequence classifier of a bundle, and its score: the share of abnormal sequences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from gearwarden.models.arrays import Bytes, Float32s, Floats, check_array
from gearwarden.models.errors import InputError
from gearwarden.models.lstm.network import Classifier, Network
from gearwarden.models.machine.description import Machine
from gearwarden.models.machine.lstm_settings import MAX_SEQUENCE

ABNORMAL = 0.5  # a sequence counts as abnormal above this probability


class Lstm(Struct, frozen=True, kw_only=True):
    channels: tuple[str, ...]
    steps: int
    scales: Float32s  # the classifier sees each channel divided by its scale
    network: Network | None = None
    tflite: Bytes | None = None  # the user's own classifier, in place of a network
    limit: float = ABNORMAL
    summary: dict[str, Any] = {}

    def __post_init__(self) -> None:
        check_array("LSTM scales", self.scales, np.float32, (len(self.channels),), (1e-30, 1e30))
        if (self.network is None) == (self.tflite is None):
            raise ValueError("an LSTM holds either a network or a .tflite file")
        if self.tflite is not None:
            check_array("the .tflite file", self.tflite, np.uint8, (None,))
        if not self.channels or (self.network and self.network.inputs != len(self.channels)):
            raise ValueError("the LSTM's inputs do not match its channels")
        if not (1 <= self.steps <= MAX_SEQUENCE and 0 <= self.limit <= 1):
            raise ValueError("the LSTM's sequence length or limit is out of range")

    def start(self, machine: Machine) -> "LstmRunner":
        rows = waveform_rows(machine, self.channels)
        return LstmRunner(rows, self.steps, self.classifier(machine.lstm.engine))

    def export(self) -> bytes:
        """The classifier as a .tflite file."""
        if self.network is None:
            return np.asarray(self.tflite).tobytes()
        from gearwarden.models.lstm.tflite import to_tflite

        return to_tflite(self.network, self.scales, self.steps)

    def classifier(self, engine: str = "numba") -> Classifier:
        if self.network and engine == "numba":
            return self.network.classifier(self.scales)
        from gearwarden.models.lstm.litert import LiteRtClassifier

        classify = LiteRtClassifier(self.export(), "the model's .tflite classifier")
        if (classify.steps, classify.channels) != (self.steps, len(self.channels)):
            raise InputError("the model's .tflite classifier does not fit its channels")
        return classify if self.network else lambda sequences: classify(sequences / self.scales)


class LstmRunner:
    def __init__(self, rows: list[int], steps: int, classify: Classifier) -> None:
        self._rows, self._steps, self._classify = rows, steps, classify

    def score(self, samples: Floats) -> float:
        """The share of abnormal sequences in a (waveform channels, samples) window.

        NaN if the window is shorter than a sequence or holds a value that is not finite.
        """
        sequences = cut_sequences(centred(samples, self._rows), self._steps)
        if not (len(sequences) and np.isfinite(sequences).all()):
            return float("nan")
        return float(np.mean(self._classify(sequences) > ABNORMAL))


def waveform_rows(machine: Machine, names: Sequence[str]) -> list[int]:
    """Where these channels lie among the machine's waveforms."""
    waveforms = [machine.channels[i].name for i in machine.indices("waveform")]
    for name in names:
        if name not in waveforms:
            raise InputError(
                f"lstm, channels: {name!r} is not one of the waveforms {', '.join(waveforms)}"
            )
    return [waveforms.index(name) for name in names]


def centred(window: Floats, rows: list[int]) -> Float32s:
    """(samples, channels) less the window's mean, so that no load or bias passes for a class."""
    chosen = window[rows]
    with np.errstate(invalid="ignore"):
        chosen -= chosen.mean(axis=1, keepdims=True, dtype=np.float64).astype(chosen.dtype)
    return np.ascontiguousarray(chosen.T, np.float32)


def cut_sequences(windows: Float32s, steps: int) -> Float32s:
    """(..., samples, channels) as (sequences, steps, channels). Each window's remainder is left."""
    samples, channels = windows.shape[-2:]
    whole = windows[..., : samples - samples % steps, :]
    return np.ascontiguousarray(whole).reshape(-1, steps, channels)
