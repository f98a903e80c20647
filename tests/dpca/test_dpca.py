import json

import msgspec
import numpy as np
import pytest

from gearwarden.kernels.dpca import dpca_statistics
from gearwarden.models.errors import InputError
from gearwarden.models.machine.dpca_settings import DpcaSettings
from gearwarden.tools.training.scorers.dpca import fit_dpca
from gearwarden.tools.training.scorers.dpca_limits import spe_limit, t2_limit
from gearwarden.tools.training.summary import describe_dpca
from support import shared


def fit(rows, runs=None, **settings):
    runs = np.zeros(len(rows), int) if runs is None else runs
    return fit_dpca(rows, runs, [f"f{j}" for j in range(rows.shape[1])], DpcaSettings(**settings))


def factors(count, seed=0, memory=0.0, noise=0.3, width=12):
    """Three hidden causes seen through noisy features."""
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(count, 3))
    for i in range(1, count):
        causes[i] = memory * causes[i - 1] + np.sqrt(1 - memory**2) * causes[i]
    mixing = np.random.default_rng(99).normal(size=(3, width)) / np.sqrt(3)
    return causes @ mixing + noise * rng.normal(size=(count, width))


def chart(model, rows):
    charts = model.start()
    scores = [charts.score(row) for row in rows]
    return {name: np.array([one[name] for one in scores]) for name in scores[0]}


def twin(rows, centre, loadings, variances):
    lags = loadings.shape[1] // len(centre) - 1
    found = []
    for end in range(lags, len(rows)):
        x = (rows[end - lags : end + 1] - centre).ravel()
        scores = loadings @ x
        found.append([np.sum(scores**2 / variances), np.sum((x - loadings.T @ scores) ** 2)])
    return np.reshape(found, (-1, 2)).T


@pytest.mark.parametrize("seed", range(20))
def test_kernel_agrees_with_its_numpy_twin(seed):
    rng = np.random.default_rng(seed)
    width, lags, count = rng.integers(2, 30), rng.integers(0, 4), rng.integers(1, 200)
    length = width * (lags + 1)
    axes = np.linalg.qr(rng.normal(size=(length, length)))[0][: rng.integers(1, length)]
    parts = rng.normal(size=width), axes.copy(), rng.uniform(0.1, 5, len(axes))
    rows = rng.normal(size=(count, width))
    np.testing.assert_allclose(dpca_statistics(rows, *parts), twin(rows, *parts), 1e-10, 1e-10)


def test_streaming_agrees_with_the_twin_and_contributions_add_up():
    model, rows = fit(factors(300), lags=2), factors(50, seed=1)
    frozen, found = model.chosen, chart(model, rows)
    padded = np.vstack([rows[0], rows[0], rows])
    expected = twin(padded, frozen.centre, frozen.loadings, frozen.variances)
    np.testing.assert_allclose([found["t2"], found["spe"]], expected, 1e-10)

    charts = model.start()
    rows[0, 7] += 10
    scores = charts.score(rows[0])
    parts = charts.contributions()
    assert parts.argmax() == 7
    assert parts.sum() == pytest.approx(
        scores["t2"] / frozen.t2_limit + scores["spe"] / frozen.spe_limit
    )


def test_t2_limit_matches_the_worked_example():
    assert t2_limit(200, 8, 0.01) == pytest.approx(21.708, abs=1e-3)


@pytest.mark.parametrize("discarded", [[1] + [0.1] * 20, [1] + [0.02] * 200, [0.5] * 9, [3, 2, 1]])
def test_spe_limit_holds_its_rate_whatever_the_sign_of_h0(discarded):
    discarded = np.array(discarded, float)
    spe = np.random.default_rng(0).chisquare(1, (40_000, len(discarded))) @ discarded
    assert 0.006 < np.mean(spe > spe_limit(discarded, 0.01)) < 0.014


def test_cross_validation_finds_the_true_size_and_not_the_largest():
    summary = fit(factors(1500)).summary
    assert (summary["lags"], summary["components"]) == (0, 3)
    assert len(summary["autocorrelated"]) <= 1


def test_lags_are_chosen_where_the_past_helps_and_never_cross_runs():
    rows = factors(3000, memory=0.98, noise=1.0, width=6)
    model = fit(rows)
    assert model.chosen.lags > 0 and model.rival.lags == 0
    assert len(model.summary["autocorrelated"]) == 6
    snapshots = fit(rows, runs=np.arange(len(rows)) % 2)
    assert snapshots.chosen.lags == 0 and snapshots.rival is None


@pytest.mark.parametrize("tails", ["normal", "heavy"])
def test_every_chart_keeps_its_run_length_on_unseen_healthy_rows(tails):
    rows = factors(23_000, memory=0.5)
    if tails == "heavy":
        rows *= np.random.default_rng(1).lognormal(0, 0.3, (len(rows), 1))
    model = fit(rows[:3000], clean_outliers=False)
    for name, limit in model.limits().items():
        charts, signals = model.start(), 0
        for row in rows[3000:]:
            if charts.score(row)[name] > limit:
                signals += 1
                charts.reset()
        # EWMA and CUSUM run longer, since their time over the limit is bounded too.
        assert 65 < 20_000 / signals < (300 if name in ("t2", "spe") else np.inf), name
    for name, scores in chart(model, rows[3000:]).items():
        assert np.mean(scores > model.limits()[name]) < 0.05, name
    if tails == "heavy":
        assert model.summary["spe"]["limit"] > 1.2 * model.summary["spe"]["formula"]


def test_memory_charts_see_a_small_shift_and_recover_from_a_large_one():
    model = fit(factors(2000))
    rows = factors(600, seed=1)
    rows[:300, 0] += 0.7
    rows[300:400] += 50
    rows[450, 3] = np.nan
    found, limits = chart(model, rows), model.limits()
    over = {name: found[name] > limits[name] for name in limits}
    assert over["spe"][:300].mean() < 0.3
    assert over["cusum"][:300].mean() > 0.8 and over["ewma"][:300].mean() > 0.5
    assert over["cusum"][550:].mean() < 0.5
    assert np.isfinite([values[451:] for values in found.values()]).all()


def test_knocks_are_left_out_of_the_baseline():
    rows = factors(500)
    knocked = rows.copy()
    knocked[[50, 300], :4] += 40
    model = fit(knocked)
    assert model.summary["outliers"] == 2
    assert model.limits()["spe"] == pytest.approx(fit(rows).limits()["spe"], rel=0.1)


@pytest.mark.parametrize("shape", [(4, 3), (15, 300), (40, 1), (60, 2), (30_000, 40)])
@pytest.mark.parametrize("flat", [False, True])
def test_any_shape_gives_a_usable_and_repeatable_model(shape, flat):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=shape) * (not flat)
    model = fit(rows)
    assert json.dumps(model.summary, allow_nan=False) == json.dumps(fit(rows).summary)
    assert "components" in describe_dpca(model)[0]
    found = chart(model, rng.normal(size=(300, shape[1])) * (not flat))
    assert np.mean(found["spe"] > model.limits()["spe"]) < 0.1
    scores = model.start().score(np.full(shape[1], 100.0))
    assert scores["ewma"] > model.limits()["ewma"]


def test_impossible_requests_and_broken_arrays_are_refused():
    with pytest.raises(InputError, match="more lags or components"):
        fit(factors(100), components=40, lags=0)
    with pytest.raises(InputError, match="more lags or components"):
        fit(factors(20), lags=5)
    model = fit(factors(100))
    with pytest.raises(ValueError, match="loadings"):
        msgspec.structs.replace(model.chosen, centre=np.zeros(7))
    with pytest.raises(ValueError, match="does not fit"):
        model.start().score(np.zeros(5))


@pytest.mark.parametrize(
    ("lags", "components", "missed"),
    [
        (0, 11, {4: (0.960, 0.034), 11: (0.795, 0.346), 19: (0.998, 0.864)}),
        (2, 29, {4: (0.936, 0.000), 11: (0.775, 0.194), 19: (0.989, 0.744)}),
    ],
)
def test_tennessee_eastman_missed_detection_rates(lags, components, missed):
    folder = shared("data/tables/tep")
    healthy = np.loadtxt(folder / "d00.dat").T
    mean, deviation = healthy.mean(axis=0), healthy.std(axis=0, ddof=1)
    model = fit((healthy - mean) / deviation, lags=lags, components=components)

    def statistics(fault):
        found = chart(model, (np.loadtxt(folder / f"d{fault:02}_te.dat") - mean) / deviation)
        return np.column_stack([found["t2"], found["spe"]])

    limits = np.sort(statistics(0)[lags:], axis=0)[-10]
    for fault, expected in missed.items():
        rates = np.mean(statistics(fault)[160:] <= limits, axis=0)
        print(f"lags {lags}, fault {fault}: missed by T² {rates[0]:.3f}, by SPE {rates[1]:.3f}")
        np.testing.assert_allclose(rates, expected, atol=0.01)
