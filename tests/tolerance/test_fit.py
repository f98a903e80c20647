from dataclasses import replace

import numpy as np
import pytest
import xgboost
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

from gearwarden.tools.recordings.table import read_table
from gearwarden.tools.tolerance import explain
from gearwarden.tools.tolerance.dataset import load_dataset
from gearwarden.tools.tolerance.fit import fit_tolerances, split
from gearwarden.tools.tolerance.leaks import find_leaks
from gearwarden.tools.tolerance.predictor import Recipe
from gearwarden.tools.tolerance.search import fit_recipe, r_squared
from gearwarden.tools.tolerance.tighten import tighten
from support.invented_functions import FUNCTIONS, invent


@pytest.mark.parametrize(("name", "seed"), [("two products", 20), ("triple product", 21)])
def test_pure_interactions_are_found_and_intervals_cover(name, seed):
    whole, clean = invent(name, 23_000, seed, noise_grows=seed == 21)
    fit = fit_tolerances(replace(whole, rows=whole.rows[:3000], values=whole.values[:3000]))
    test = split(whole.values[:3000], np.random.default_rng(0))[1]
    assert fit.chosen.r2 > r_squared(whole.values[test], clean[test]) - 0.03
    assert abs(fit.scores[0].r2) < 0.05  # a straight line sees nothing
    drivers = {f"x{i}" for i in FUNCTIONS[name][1]}
    assert set(list(fit.importance)[: len(drivers)]) == drivers
    fresh, truth = whole.rows[3000:], whole.values[3000:]
    low, high = fit.model.interval.around(fresh, fit.model.predictor.predict(fresh))
    assert 0.88 <= np.mean((low <= truth) & (truth <= high)) <= 0.92


def test_nothing_is_learned_from_the_test_rows():
    data, _ = invent("one strong driver", 300, 0)
    data.rows[::7, 7] = np.nan
    train, test = split(data.values, np.random.default_rng(0))
    assert (len(train), len(test)) == (240, 60)
    assert abs(np.median(data.values[test]) - np.median(data.values)) < 0.05
    spoiled = data.rows.copy()
    spoiled[test] = 1000
    model = fit_tolerances(data).model
    assert fit_tolerances(replace(data, rows=spoiled)).model == model
    assert model.predictor.medians[7] == np.nanmedian(data.rows[train, 7])


def test_least_squares_and_the_forest_agree_with_scikit_learn():
    data, _ = invent("largest", 3000, 0)
    x, y, fresh = data.rows[:1500], data.values[:1500], data.rows[1500:]
    line = fit_recipe(Recipe("ols"), x, y, 0).predict(fresh)
    np.testing.assert_allclose(line, LinearRegression().fit(x, y).predict(fresh))
    ours = fit_recipe(Recipe("random_forest", 40, 12), x, y, 0).predict(fresh)
    theirs = RandomForestRegressor(40, max_depth=12, random_state=0).fit(x, y).predict(fresh)
    assert r_squared(theirs, ours) > 0.97


def test_copies_of_the_target_are_leaks_but_a_strong_driver_is_not():
    data, _ = invent("one strong driver", 1500, 0, noise=0.05)
    rng = np.random.default_rng(0)
    copies = [np.exp(data.values), data.values + rng.normal(0, 0.03, 1500)]
    names = [*(variable.name for variable in data.inputs), "level", "gauge"]
    leaks = find_leaks(names, np.column_stack((data.rows, *copies)), data.values)
    assert [leak.column for leak in leaks if leak.certain] == ["level", "gauge"]


def test_a_strong_driver_that_goes_along_with_another_input_is_kept():
    rng = np.random.default_rng(0)
    rows = rng.uniform(-1, 1, (600, 5))
    rows[:, 2] = 0.7 * rows[:, 0] + rng.normal(0, 0.4, 600)
    values = 5 * rows[:, 0] + rows[:, 1] + rng.normal(0, 0.4, 600)
    assert not any(leak.certain for leak in find_leaks(list("abcde"), rows, values))


def test_shuffled_part_numbers_are_no_input(tmp_path):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.permutation(80) for _ in range(4)] + [rng.random(80)])
    header = "part_id,GearID,Serial No,grid,kte"
    np.savetxt(tmp_path / "x.csv", rows, delimiter=",", header=header, comments="")
    data = load_dataset(read_table(tmp_path / "x.csv"), "kte")
    assert [variable.name for variable in data.inputs] == ["grid"]


def test_shap_values_match_the_closed_form_and_xgboost():
    rng = np.random.default_rng(0)
    rows, background = rng.normal(size=(50, 4)), rng.normal(size=(40, 4))
    background -= background.mean(axis=0)
    values = explain.shap_values(lambda x: 2 * x[:, 0] + x[:, 1] * x[:, 2], rows, background, rng)
    half = (rows[:, 1] * rows[:, 2] - np.mean(background[:, 1] * background[:, 2])) / 2
    expected = np.column_stack((2 * rows[:, 0], half, half, np.zeros(50)))
    np.testing.assert_allclose(values, expected, atol=1e-12)

    x = rng.normal(size=(2000, 4))
    model = fit_recipe(Recipe("xgboost", 40, 4, 0.2), x, x[:, 0] + np.abs(x[:, 1] * x[:, 2]), 0)
    exact = model.booster.predict(xgboost.DMatrix(model.standardised(rows)), pred_contribs=True)
    sampled = explain.shap_values(model.predict, rows, x[:200], rng)
    assert r_squared(exact[:, :4] * model.target_spread, sampled) > 0.97


def test_interactions_and_partial_dependence_of_a_known_function():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(20_000, 4))

    def function(x):
        return x[:, 0] + x[:, 1] * x[:, 3]

    first, second, *_ = explain.interactions(function, rows, [0, 1, 2, 3], rng)
    assert first == (1, 3, pytest.approx(0.5, abs=0.03))
    assert second[2] < 1e-20
    x, y, surface = explain.partial_dependence(function, rows, rows[:50], (0, 1))
    np.testing.assert_allclose(surface, x + y[:, None] * rows[:50, 3].mean())


def test_tightening_reaches_the_target_on_the_true_function_with_the_least_cut():
    data, _ = invent("product", 600, 1)
    sizes = np.abs(data.rows[:, :3])
    truth = sizes @ [3, 1, 0]
    model = fit_tolerances(
        replace(data, inputs=data.inputs[:3], rows=data.rows[:, :3], values=truth)
    ).model
    rows = np.array([[-8.0, 4, 8], [1, 1, 8], [8, 8, 8]])
    for goal, changed in (
        (16, [[1, 0, 0], [0, 0, 0], [1, 0, 0]]),
        (6, [[1, 0, 0], [0, 0, 0], [1, 1, 0]]),
    ):
        tightened = tighten(model, rows, float(model.tri(np.array(goal))))
        assert (tightened != rows).astype(int).tolist() == changed
        np.testing.assert_allclose(np.abs(tightened[[0, 2]]) @ [3, 1, 0], goal, atol=0.3)
