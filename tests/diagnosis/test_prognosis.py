import numpy as np
import pytest

from gearwarden.models.decision.prognosis import Prognoser

DANGER = 15.0


def run(times, levels, scatter=0.3):
    noisy = levels + np.random.default_rng(0).normal(0, scatter, len(levels))
    prognoser = Prognoser()
    return [prognoser.update(t, level, DANGER) for t, level in zip(times, noisy, strict=True)]


@pytest.mark.parametrize(("every", "count"), [(1, 30_000), (600, 400)])
def test_a_steady_rise_is_timed(every, count):
    times = 1.8e9 + every * np.arange(count, dtype=float)
    levels = np.interp(times, times[[0, count // 2, -1]], [0, 0, DANGER])
    middle = (levels > 7) & (levels < 12)
    for time, ahead in np.array([times, run(times, levels)], object).T[middle]:
        assert ahead.earliest <= times[-1] - time <= ahead.latest
        assert ahead.expected == pytest.approx(times[-1] - time, rel=0.5)


@pytest.mark.parametrize(
    "course",
    [
        lambda t: 0 * t,
        lambda t: 3 * t / t[-1],  # drift within the healthy range
        lambda t: 8.0 * (t > 5000),  # a step
        lambda t: np.interp(t, [5000, 5020], [0, 9]),  # a change of load
        lambda t: 12 - 8 * t / t[-1],  # run-in
        lambda t: 16 + t / 1000,  # already in danger
    ],
)
def test_nothing_is_said_without_a_trend(course):
    times = np.arange(10_000.0)
    assert not any(run(times, course(times)))


def test_a_rise_that_has_ended_is_dropped():
    times = np.arange(10_000.0)
    made = run(times, np.interp(times, [0, 1000], [0, 9]))
    assert made[900] and not any(made[4000:])


def test_a_clock_put_back_starts_afresh():
    times = np.r_[np.arange(1000.0), np.arange(50.0)]
    made = run(times, np.arange(1050) / 100)
    assert made[999] and not any(made[1000:])
