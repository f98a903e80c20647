"""The scorers on other runs of a healthy machine, and on a duty that they are taught later."""

from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from gearwarden.models.machine.description import AlarmSettings
from gearwarden.models.measure.features import Measurer
from gearwarden.models.measure.windows import Windower
from gearwarden.models.scorers.novelty import NoveltyScorer
from gearwarden.tools.training.scorers.novelty import extend_novelty, fit_novelty
from gearwarden.tools.training.telemetry.fit import fit_telemetry
from support.machines import PLANT, signal
from support.telemetry import PUMP, described, pump


@cache
def features(plant, seconds, seed, load=1.0, gain=1.0):
    machine = PLANT[plant]
    measurer = Measurer(machine, machine.sample_rate)
    samples = signal(machine, seconds, points=((0, 1.0, load),), seed=seed) * np.float32(gain)
    windows = Windower(1, measurer.plan.length).feed(samples)
    measured = (measurer.measure(window) for _, window in windows)
    return np.array([measurer.row(one.indicators, one.powers) for one in measured])


@cache
def trained(plant):
    zeros = np.zeros(60, np.int64)
    measurer = Measurer(PLANT[plant], PLANT[plant].sample_rate)
    return fit_novelty(measurer, features(plant, 60, 0), zeros, zeros, 1)


def shares_over(novelty, rows, regime=0):
    scorer = NoveltyScorer(novelty)
    scores = [scorer.score(row, regime) for row in rows]
    return {
        name: np.mean([one[name] > limit for one in scores])
        for name, limit in novelty.limits().items()
    }


@pytest.mark.parametrize("plant", [0, 3])
def test_a_minute_of_training_holds_on_other_runs_and_still_shows_six_decibels(plant):
    for seed in range(11, 15):
        assert max(shares_over(trained(plant), features(plant, 150, seed)).values()) <= 0.05
    louder = shares_over(trained(plant), features(plant, 60, 1, gain=2))
    assert min(louder[name] for name in ("osvm", "spe", "ewma", "cusum")) > 0.9


@pytest.mark.parametrize("regime", [0, 1])
def test_a_duty_is_added_as_a_new_regime_or_to_an_old_one(regime):
    old, usual = trained(0), features(0, 150, 11)
    taught, later = (features(0, 60, seed, load=0.4) for seed in (2, 3))
    new = extend_novelty(old, taught, np.full(60, regime), regime + 1)
    assert shares_over(old, later)["osvm"] > 0.9
    assert max(shares_over(new, later, regime).values()) <= 0.05
    assert max(shares_over(new, usual).values()) <= 0.05
    assert shares_over(new, features(0, 60, 3, load=0.4, gain=8), regime)["osvm"] > 0.9


def test_telemetry_charts_hold_after_sixty_rows():
    machine = replace(described(PUMP), alarm=AlarmSettings(scorers=("cusum",)))
    model = fit_telemetry(machine, pump(60))
    judge = model.start(machine)
    scores = [judge.judge(row)[0] for row in pump(500, 1) + np.array([0.1, 0, 1.5, 0.05, 0])]
    for name, limit in model.dpca.limits().items():
        assert np.mean([one[name] > limit for one in scores]) <= 0.05, name
