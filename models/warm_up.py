"""Compiling, ahead of need, every kernel that a pipeline may reach, and no other.

One window of noise reaches most of them. Those that only a certain signal or state would reach
are called by name. tests/kernels/test_warm_up.py checks the list against failing machines.
"""

import numpy as np

from gearwarden.kernels import combs, envelope, levels, orders, telemetry, tones
from gearwarden.kernels.spectrum import line_powers, welch
from gearwarden.models.bundle.model import Model
from gearwarden.models.current.meter import current_rows
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.windows import window_length
from gearwarden.models.pipeline import Pipeline
from gearwarden.models.scorers.novelty import NoveltyScorer
from gearwarden.models.state.operation import Operation

_SAMPLES = 1000  # no power of two, and long enough for our own FFT


def warm_up(machine: Machine, model: Model | None, rate: float | None) -> None:
    """Otherwise the first alarm would wait for the compiler."""
    pipeline = Pipeline(machine, model, rate, origin="warm-up")
    random = np.random.default_rng(0)
    if model:
        _warm_model(model)
    if machine.kind == "telemetry" or rate is None:
        pipeline.feed(random.standard_normal((1, len(machine.channels))))
        return
    if model and model.sample_rate:
        machine, rate = model.fitted_to(machine, rate), model.sample_rate
    shape = window_length(machine, rate), len(machine.channels)
    block = random.standard_normal(shape, np.float32)
    pipeline.feed(block)
    pipeline.feed(block[:2].astype(np.float64))

    waveforms = machine.indices("waveform")
    if model and model.lstm:
        model.lstm.start(machine).score(np.ascontiguousarray(block.T[waveforms]))
    currents = len(current_rows(machine))
    # Until a model says otherwise, a current may lack the supply's line and count as vibration.
    vibrates = currents < len(waveforms) or not (model and model.current)
    has_speed = machine.speed_span() or machine.indices("speed") or machine.indices("tacho")
    if currents or has_speed:
        for segment in (_SAMPLES, 512):  # searches choose their segments by the speed
            psd = welch(np.ones((1, _SAMPLES), np.float32), rate, segment)
        line_powers(psd, 1.0, np.ones(1), np.ones(1))
    if vibrates and has_speed:
        warm_diagnosis()


def _warm_model(model: Model) -> None:
    if model.novelty:
        NoveltyScorer(model.novelty).score(model.novelty.centres[0], 0)
    if model.baseline:
        warm_levels()
    if rows := model.telemetry:
        rows.start(model.machine).judge(rows.mean.copy(), Operation("running", 0))
        if rows.gate:
            telemetry.kde_quantile(np.arange(10.0), 0.9)


def warm_levels() -> None:
    typical, profile = np.zeros((1, 1, 1)), np.zeros(8, np.float32)
    levels.regime_fits(typical[0], np.ones(1, bool), 1, typical, typical)
    levels.recent_median(typical, 1)
    levels.tone_shares(profile, profile, profile, 1)


def warm_diagnosis() -> None:
    """The speed search comes first, since a pipeline needs it soonest."""
    signal, places = np.ones((1, _SAMPLES), np.float32), np.array([1.0, 9.0])
    ratios = tones.prominence(signal, 32)
    combs.match_combs(combs.find_peaks(ratios), np.ones((4, 1)), 1.0, 2.0, 1)
    tones.best_path(tones.comb_scores(ratios, places, places), 1.0)
    tones.list_families(ratios, 4.0, 8.0, 2.0, 2)
    tones.best_family(ratios, 4.0, 8.0, np.empty((1, 2)))
    tones.erase_peaks(ratios, places, places)
    orders.resample_by_angle(signal, places, 8.0)
    lines = envelope.band_envelopes(envelope.transform(signal)[0], np.array([[1, 300]]), 300)
    envelopes = envelope.low_passed(lines, 256)
    envelope.add_power_spectra(signal.copy(), np.zeros((1, 3), np.float32), envelopes, 128, 0.001)
