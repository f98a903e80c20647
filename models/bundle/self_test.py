"""Test vectors: inputs stored in a bundle with the answers that training got from them.

Replaying them shows that this computer, with this release, computes what the workstation did.
"""

import numpy as np
from msgspec import Struct

from gearwarden.models.arrays import Float32s, Float64s, check_array
from gearwarden.models.bundle.model import Model
from gearwarden.models.measure.bands import decibels
from gearwarden.models.measure.features import Measurer
from gearwarden.models.measure.speed import working_rpm
from gearwarden.models.measure.windows import Windower
from gearwarden.models.scorers.novelty import NoveltyScorer

_SIGNAL_SAMPLES = 4096
_ROWS = 8
# Absolute, then relative. Vector widths change the order of sums, and so their last digits.
_TOLERANCES = {"lstm": (0.05, 0.0), "features": (0.01, 1e-3)}
_USUAL_TOLERANCE = (1e-3, 1e-3)


class Vectors(Struct, frozen=True):
    noise: Float32s  # (samples, waveform channels); the window is built from it
    rows: Float64s  # features, for the scorers
    slow_rows: Float64s
    answers: dict[str, Float64s]

    def __post_init__(self) -> None:
        check_array("test signal", self.noise, "float32", (_SIGNAL_SAMPLES, None))
        check_array("test rows", self.rows, float, (_ROWS, None))
        check_array("test telemetry", self.slow_rows, float, (_ROWS, None))
        for name, answer in self.answers.items():
            check_array(f"test answer {name}", answer, float, (None,))


def make_vectors(model: Model) -> Vectors:
    random = np.random.default_rng(0)
    channels = len(model.baseline.bias) if model.baseline else 0
    noise = random.standard_normal((_SIGNAL_SAMPLES, channels), np.float32)
    rows = random.standard_normal((_ROWS, len(model.features))) * np.arange(_ROWS)[:, None] / 2
    if model.baseline and model.novelty:
        noise *= 10 ** (model.baseline.typical[:, :, 0].max(axis=0) / 20)
        rows = model.novelty.centres[0] + rows * model.novelty.scales
    slow = np.resize(model.slow_examples, (_ROWS, model.slow_examples.shape[1]))
    return Vectors(noise, rows, slow, _answers(model, Vectors(noise, rows, slow, {})))


def check_vectors(model: Model, vectors: Vectors) -> None:
    """Raise ValueError unless the model gives the stored answers."""
    widths = (vectors.noise.shape[1], vectors.rows.shape[1], vectors.slow_rows.shape[1])
    if widths != (
        len(model.baseline.bias) if model.baseline else 0,
        len(model.features),
        model.telemetry.width if model.telemetry else 0,
    ):
        raise ValueError("its test vectors do not fit its channels")
    for name, answer in _answers(model, vectors).items():
        stored = vectors.answers.get(name, np.empty(0))
        absolute, relative = _TOLERANCES.get(name, _USUAL_TOLERANCE)
        if stored.shape != answer.shape or not np.allclose(answer, stored, relative, absolute):
            raise ValueError(f"its test vectors give other results here ({name})")


def _answers(model: Model, vectors: Vectors) -> dict[str, Float64s]:
    answers: dict[str, list[float]] = {}
    scored: list[dict[str, float]] = []
    if model.novelty and model.sample_rate:
        machine = model.measured_as()
        measurer = Measurer(machine, model.sample_rate)
        length = measurer.plan.length
        block = np.zeros((length, len(machine.channels)), np.float32)
        # Two unrelated strides through the noise, so that a long window does not repeat.
        index = np.arange(length)
        block[:, machine.indices("waveform")] = (
            vectors.noise[index % _SIGNAL_SAMPLES] + vectors.noise[index * index // 7 % 4093]
        ) * np.float32(0.5**0.5)
        _, window = next(Windower(block.shape[1], length).feed(block))
        measured = measurer.measure(window)
        powers = measurer.plan.powers(measured.psd, working_rpm(machine))
        answers["features"] = measurer.row(measured.indicators, powers).tolist()
        answers["levels"] = decibels(powers).ravel().tolist()
        scorer = NoveltyScorer(model.novelty)
        scored += [scorer.score(row, 0) for row in vectors.rows]
        if model.lstm:
            scored.append({"lstm": model.lstm.start(machine).score(measured.samples)})
    if model.telemetry:
        judge = model.telemetry.start(model.machine)
        scored += [judge.judge(row)[0] for row in vectors.slow_rows]
    for scores in scored:
        for name, score in scores.items():
            answers.setdefault(name, []).append(score)
    return {name: np.nan_to_num(np.array(values, float)) for name, values in answers.items()}
