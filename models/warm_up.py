"""Compiling, ahead of need, every kernel that a pipeline may reach."""

import numpy as np

from gearwarden.models.bundle.model import Model
from gearwarden.models.diagnosis.diagnose import diagnose
from gearwarden.models.diagnosis.results import Stretch
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.tones import KnownTones
from gearwarden.models.measure.windows import window_length
from gearwarden.models.pipeline import Pipeline

_DIAGNOSIS_SAMPLES = 1 << 14
_DIAGNOSIS_TURNS = 40


def warm_up(machine: Machine, model: Model | None, rate: float | None) -> None:
    """Otherwise the first alarm would wait for the compiler."""
    pipeline = Pipeline(machine, model, rate, origin="warm-up")
    random = np.random.default_rng(0)
    if machine.kind == "telemetry" or rate is None:
        pipeline.feed(random.standard_normal((1, len(machine.channels))))
        return
    if model and model.sample_rate:
        machine, rate = model.fitted_to(machine, rate), model.sample_rate
    waveforms = machine.indices("waveform")
    block = random.standard_normal(
        (window_length(machine, rate), len(machine.channels)), np.float32
    )
    if model and model.baseline:
        # Loud enough to be judged, and at a speed that is no stop.
        block[:, waveforms] *= 10 ** (model.baseline.typical[-1, :, 0] / 20)
        block[:, machine.indices("speed")] = model.baseline.regimes[-1].rpm or 1000
    pipeline.feed(block)
    KnownTones(np.zeros(8, np.float32)).share_in_place(np.zeros(8, np.float32))
    pipeline.feed(block[:2].astype(np.float64))
    samples = random.standard_normal((len(waveforms), _DIAGNOSIS_SAMPLES), np.float32)
    turns = np.linspace(0, _DIAGNOSIS_TURNS, _DIAGNOSIS_SAMPLES)
    rpm = _DIAGNOSIS_TURNS * 60 * rate / _DIAGNOSIS_SAMPLES
    for pair in machine.gear_pairs:
        samples += np.sin(2 * np.pi * machine.mesh_order(pair) * turns)
    for known_turns in (turns, None):
        diagnose(machine, [Stretch(samples, rpm, known_turns)], rate)
