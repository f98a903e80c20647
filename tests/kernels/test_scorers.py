import msgspec
import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn import ensemble, svm

from gearwarden.tools.training.scorers import forest, osvm


def normal(rows, width, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, width))


@pytest.mark.parametrize(("rows", "width"), [(2, 1), (15, 300), (700, 20), (2000, 7)])
def test_osvm_agrees_with_scikit_learn(rows, width):
    model = svm.OneClassSVM(nu=0.2, gamma=1 / width).fit(normal(rows, width))
    ours, probes = osvm.export_osvm(model), 1.5 * normal(300, width, seed=1)
    scores = ours.score(probes)
    sums = model.dual_coef_.sum() * np.exp(-scores)
    np.testing.assert_allclose(sums, model.score_samples(probes), rtol=1e-5)
    clear = abs(scores - ours.boundary) > 1e-5
    np.testing.assert_array_equal((scores > ours.boundary)[clear], model.predict(probes)[clear] < 0)


def test_osvm_keeps_growing_where_the_kernel_underflows():
    model = osvm.fit_osvm(normal(200, 10))
    probes = normal(1, 10, seed=1) * np.logspace(0, 40, 81)[:, None]
    squares = np.square(probes[:, None] - model.vectors).sum(axis=2)
    wanted = -logsumexp(-model.gamma * squares, b=model.weights, axis=1)
    np.testing.assert_allclose(model.score(probes), wanted, rtol=1e-5)


def on_split_points(model, width):
    """Rows whose values lie on a threshold, or one float32 or float64 step from it."""
    rng = np.random.default_rng(2)
    features = np.concatenate([tree.tree_.feature for tree in model.estimators_])
    thresholds = np.concatenate([tree.tree_.threshold for tree in model.estimators_])
    pools = [np.append(thresholds[features == column], 0) for column in range(width)]
    exact = np.column_stack([rng.choice(pool, 200) for pool in pools])
    rounded = exact.astype(np.float32)
    steps = [np.nextafter(at, at.dtype.type(to)) for at in (exact, rounded) for to in (-1e9, 1e9)]
    return np.vstack([exact, rounded, *steps, np.zeros(width), -np.zeros(width)])


@pytest.mark.parametrize(
    ("rows", "width", "trees"), [(1, 2, 3), (2, 3, 8), (15, 300, 100), (3000, 4, 21)]
)
def test_isolation_forest_agrees_with_scikit_learn(rows, width, trees):
    model = ensemble.IsolationForest(n_estimators=trees, random_state=0).fit(normal(rows, width))
    probes = np.vstack([2 * normal(300, width, seed=1), on_split_points(model, width)])
    found = forest.export_isolation_forest(model).score(probes)
    np.testing.assert_allclose(found, -model.score_samples(probes), atol=1e-6)


@pytest.mark.parametrize("depth", [1, 8, 9, None])
@pytest.mark.parametrize("coarse", [False, True])
def test_random_forest_agrees_with_scikit_learn(depth, coarse):
    rows = normal(1500, 4)
    labels = rows[:, 0] * rows[:, 1] + rows[:, 2] > normal(1500, 1, seed=3)[:, 0]
    if coarse:  # puts thresholds on whole numbers, zero among them
        rows = np.floor(rows) + 0.5
    model = ensemble.RandomForestClassifier(13, max_depth=depth, random_state=0).fit(rows, labels)
    probes = np.vstack([rows[:300], on_split_points(model, 4)])
    found = forest.export_random_forest(model).score(probes)
    np.testing.assert_allclose(found, model.predict_proba(probes)[:, 1], atol=1e-6)


@pytest.mark.parametrize("fit", [osvm.fit_osvm, forest.fit_isolation_forest])
def test_scorers_on_bad_rows(fit):
    model, probes = fit(normal(100, 5)), normal(4, 5, seed=1)
    usual = model.score(probes)
    probes[0, 4], probes[1], probes[2] = np.nan, np.inf, -1e300
    found = model.score(probes)
    assert np.isnan(found[0])
    assert (found[1:3] > usual.max()).all()
    assert found[3] == usual[3]
    assert model.score(np.empty((0, 5))).shape == (0,)
    with pytest.raises(ValueError, match="wide"):
        model.score(np.zeros((1, 6)))


@pytest.mark.parametrize("fit", [osvm.fit_osvm, forest.fit_isolation_forest])
def test_fits_repeat_and_take_long_or_flat_histories(fit):
    rows, probes = normal(100_000, 6), 2 * normal(50, 6, seed=1)
    np.testing.assert_array_equal(fit(rows).score(probes), fit(rows).score(probes))
    assert np.isfinite(fit(np.zeros((20, 6))).score(probes)).all()


@pytest.mark.parametrize(
    ("field", "value"),
    [("children", 0), ("children", 1), ("children", 10**6), ("features", 3), ("roots", 5)],
)
def test_a_forest_that_would_loop_or_stray_is_refused(field, value):
    model = forest.fit_isolation_forest(normal(50, 3))
    spoiled = getattr(model, field).copy()
    spoiled[3] = value
    with pytest.raises(ValueError, match=r"trees|outside"):
        type(model)(**msgspec.structs.asdict(model) | {field: spoiled})
