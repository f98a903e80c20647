"""The cold-start paper's method, and the three traps in it."""

import numpy as np
import pytest
from scipy.stats import gaussian_kde
from sklearn.mixture import GaussianMixture

from gearwarden.kernels.telemetry import kde_quantile, mixture_posteriors
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Channel
from gearwarden.tools.training.telemetry.fit import fit_telemetry
from gearwarden.tools.training.telemetry.labels import Scaling, fit_gate, risk_weights
from gearwarden.tools.training.telemetry.summary import describe_telemetry
from support import shared
from support.telemetry import called_out, judged, motor, telemetry_machine

LIMITS = {"current": 20, "temperature": 75, "vibration": 4}
HEAVY_LOAD = np.array([1.5, 1, 1.15, 1, 1.4])
FAILED = np.array([1.1, 1, 1.4, 1, 2.5])


def test_kde_quantile_agrees_with_scipy():
    values = np.random.default_rng(0).gamma(2, size=200)
    below = gaussian_kde(values).integrate_box_1d(-np.inf, kde_quantile(values, 0.9))
    assert below == pytest.approx(0.9, abs=1e-9)
    assert kde_quantile(np.full(10, 0.5), 0.9) == 0.5


def test_mixture_posteriors_agree_with_scikit_learn():
    rows = np.random.default_rng(0).normal(size=(300, 4)) ** 3
    mixture = GaussianMixture(3, random_state=0).fit(rows)
    whitening = mixture.precisions_cholesky_
    offsets = np.log(mixture.weights_ * np.linalg.det(whitening))
    found = [mixture_posteriors(row, mixture.means_, whitening, offsets) for row in rows]
    np.testing.assert_allclose(found, mixture.predict_proba(rows), atol=1e-10)


def test_risk_weights_are_inverse_margins_in_deviations():
    channels = [Channel("a", "", high=14), Channel("b", "", low=0, high=900), Channel("c", "")]
    scaling = Scaling(np.array([10.0, 60, 5]), np.array([2.0, 10, 1]))
    np.testing.assert_allclose(risk_weights(channels, scaling), [0.75, -0.25, 0])


def test_motor_feeds_repeats_the_papers_figures():
    rows = np.genfromtxt(shared("data/tables/motor-feeds.csv"), delimiter=",", skip_header=1)
    model = fit_telemetry(telemetry_machine(method="paper"), rows)
    facts = model.summary
    assert (facts["rows"], facts["clusters"], facts["failure_clusters"]) == (199, [185, 14], [1])
    assert facts["spearman"] > 0
    assert facts["agreement"]["forest"]["working"] == 1
    assert facts["agreement"]["svm"]["working"] == pytest.approx(0.997, abs=5e-4)
    lines = describe_telemetry(model, telemetry_machine(), verbose=True)
    assert "Agreement with its own pseudo-labels" in "".join(lines)
    z = (rows[:199] - model.mean) / model.deviation
    gates = [model.gate.threshold, *(fit_gate(z, 0.9, seed).threshold for seed in range(1, 10))]
    print(f"gates from {min(gates):.3f} to {max(gates):.3f}")
    assert all(0.584 <= round(gate, 3) <= 0.592 for gate in gates)


def test_trap_one_a_healthy_regime_is_not_called_a_failure():
    training = np.vstack([motor(400), motor(100, 1) * HEAVY_LOAD])
    rows = motor(200, 2) * HEAVY_LOAD
    paper, _ = judged(telemetry_machine(high=LIMITS, method="paper"), training, rows)
    assert (paper == 2).all()
    for limits in (LIMITS, None):
        assert not judged(telemetry_machine(high=limits), training, rows)[0].any()


def test_trap_two_confidence_inside_the_failure_cluster_does_not_pass_for_health():
    training = np.vstack([motor(400), motor(100, 1) * FAILED])
    rows = motor(100, 2) * FAILED

    def failure_scores(**options):
        machine = telemetry_machine(**options)
        judge = fit_telemetry(machine, training).start(machine)
        return np.array([judge.judge(row)[0]["failure"] for row in rows])

    # As printed, a certain failure earns half of a perfect working score.
    assert failure_scores(high=LIMITS, method="paper").max() == pytest.approx(0.5)
    for options in ({"high": LIMITS}, {"contains_failure": True}):
        assert failure_scores(**options).min() > 0.95
        levels, _ = judged(telemetry_machine(**options), training, np.vstack([motor(100, 3), rows]))
        assert not levels[:100].any() and (levels[100:] == 2).all()


def test_trap_three_a_slow_fault_is_not_learned():
    rows = motor(12_000, 1)
    rows[:, 2] += np.linspace(0, 25, len(rows))
    paper, _ = judged(telemetry_machine(method="paper", working_above=0.01), motor(500), rows)
    assert np.mean(paper[-1000:] == 2) < 0.15  # its usual tenth, at 25 K too hot
    default, _ = judged(telemetry_machine(), motor(500), rows)
    assert (default[-5000:] == 2).all() and not called_out(default[:4000])


def test_a_failure_that_the_risk_weights_contradict_is_refused():
    training = np.vstack([motor(400), motor(60, 1) * [0.5, 1, 0.7, 1, 0.5]])
    with pytest.raises(InputError, match="Spearman check failed"):
        fit_telemetry(telemetry_machine(contains_failure=True), training)
