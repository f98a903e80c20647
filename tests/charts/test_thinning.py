"""Trend charts against plain NumPy on the readings themselves."""

import numpy as np
import pytest

from gearwarden.tools.charts.chart import Mark
from gearwarden.tools.charts.thinning import HEALTH, MAX_POINTS, Batch, Quantity, Trends
from gearwarden.tools.charts.trend import Timeline

LEVEL = Quantity("value", "level")


def thinned(times, running, values, cuts=(), quantity=LEVEL):
    trends = Trends()
    for part in np.split(np.arange(len(times)), cuts):
        trends.place([quantity])
        table = values[None, part].astype(np.float32)
        states = np.where(running[part], "running", "stopped").tolist()
        trends.add(Batch(times[part], states, running[part].astype(float), table, table, table))
    return trends


@pytest.mark.parametrize("seed", range(10))
def test_each_point_is_its_spans_running_mean_and_extremes_however_it_is_fed(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(2000, 30_000)
    pauses = rng.choice([0.05, 1, 300]) * np.where(rng.random(count) < 0.001, 500, 1)
    times = 1.7e9 + np.cumsum(pauses)
    running = np.cumsum(rng.random(count) < 0.02) % 2 == 0
    values = (3.5 * running + rng.standard_cauchy(count) / 100).astype(np.float32)
    values[rng.random(count) < 0.02] = np.nan
    trends = thinned(times, running, values, np.sort(rng.integers(0, count, 6)))

    spans = np.split(np.arange(count), np.flatnonzero(np.diff(times // trends.width)) + 1)
    assert MAX_POINTS / 6 < len(spans) == len(trends.times) <= MAX_POINTS

    def over_spans(reduce, which):
        members = (values[span][which[span] & ~np.isnan(values[span])] for span in spans)
        return [reduce(each) if len(each) else np.nan for each in members]

    np.testing.assert_allclose(trends.mean(LEVEL), over_spans(np.mean, running), 1e-4, 1e-5)
    for resting, which in ((False, running), (True, ~running)):
        expected = over_spans(np.min, which), over_spans(np.max, which)
        np.testing.assert_array_equal(trends.extremes(LEVEL, resting), expected)
    np.testing.assert_allclose(trends.running, [running[span].mean() for span in spans], 1e-5)
    assert trends.states == ["running" if running[span].any() else "stopped" for span in spans]


def test_a_machine_that_runs_in_short_bursts_has_health_at_every_point():
    times = 1.7e9 + 60.0 * np.arange(100_000)
    running = np.arange(len(times)) % 60 < 2
    trends = thinned(times, running, np.where(running, 80, np.nan), quantity=HEALTH)
    health = Timeline(trends, "utc", "row").judgement("health", HEALTH, low_is_bad=True)
    assert set(health.mean[:-1]) == {80}


def test_a_silence_breaks_the_line_and_a_stop_does_not():
    times = np.append(np.arange(50.0), 500 + np.arange(50.0))
    trends = thinned(times, np.arange(100) // 10 != 2, np.ones(100))
    assert Timeline(trends, "seconds", "window").track.breaks == [50]


def test_no_number_of_warnings_pushes_out_a_danger():
    trends = thinned(np.arange(1000.0), np.ones(1000, bool), np.ones(1000))
    marks = [Mark(3, "danger", "old"), *(Mark(t / 5, "warning", "") for t in range(5000))]
    drawn = Timeline(trends, "seconds", "window", marks).chart("", "", []).marks
    assert len(drawn) < 200 and drawn[-1] == marks[0]
