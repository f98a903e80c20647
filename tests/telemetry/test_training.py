"""What training must not take as normal, and what `--extend` adds."""

import numpy as np
import pytest

from gearwarden.models.bundle.file import decode_bundle, encode_bundle
from gearwarden.models.bundle.model import Model
from gearwarden.models.errors import InputError
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.training.telemetry.extend import extend_telemetry
from gearwarden.tools.training.telemetry.fit import fit_telemetry
from support.telemetry import PUMP, SENSOR, bursts, described, pump, telemetry_machine

MACHINE = described(PUMP)
CURRENT, PRESSURE, WINDING, VIBRATION, FLOW = range(5)
HEAVY = np.array([1.5, 1.3, 1.3, 1.8, 1.2])


def calls_out(model, rows, machine=MACHINE):
    bundle = encode_bundle(Model(machine=machine, telemetry=model, slow_examples=rows[:8].copy()))
    readings = Pipeline(machine, decode_bundle(bundle, "test"), None, origin="test").feed(rows)
    return any(event.severity != "info" for one in readings for event in one.events)


@pytest.mark.parametrize("columns", [range(5), [WINDING, VIBRATION]])
@pytest.mark.parametrize(("onset", "full"), [(800, 801), (800, 1000), (400, 401), (300, 1000)])
@pytest.mark.parametrize(("heat", "shake"), [(40, 3), (40, 1), (0, 3), (0, 15)])
def test_a_fault_in_the_training_rows_is_said_and_not_learned(columns, onset, full, heat, shake):
    size = np.interp(np.arange(1000), [onset, full], [0, 1])
    rows = pump(1000)
    rows[:, WINDING] += heat * size
    rows[:, VIBRATION] *= 1 + (shake - 1) * size
    machine, rows = (
        described(dict(np.array(list(PUMP.items()))[columns].tolist())),
        rows[:, columns],
    )
    model = fit_telemetry(machine, rows)
    assert "seem to hold a fault" in model.warnings[0]
    assert calls_out(model, rows[-40:], machine) and not calls_out(model, rows[:onset], machine)


def test_a_heavier_duty_a_warm_up_and_a_hot_day_are_no_faults():
    warming, hot = pump(500), pump(500)
    warming[:, WINDING] += 80 * (1 - np.exp(-np.arange(500) / 600))
    hot[300:, WINDING] += 14
    for rows in (np.vstack([pump(400), pump(100, 1) * HEAVY]), warming, hot):
        model = fit_telemetry(MACHINE, rows)
        assert not model.warnings and model.summary["rows"] == 500


def test_rows_of_a_stopped_machine_are_refused():
    noise = np.abs(np.random.default_rng(0).normal(size=(300, 5)))
    for current in (0, 0.02, 0.4):
        with pytest.raises(InputError, match="seems to be stopped in all"):
            fit_telemetry(MACHINE, [0, 0, 20, 0.04, 0] + noise * [current, 0.01, 0.2, 0.01, 0])
    with pytest.raises(InputError, match=r"stopped in all of the training rows: velocity is about"):
        fit_telemetry(described(SENSOR), bursts(5, 60, level=0, idle=0.06))
    machine = described(PUMP | {"on": ""}, on={"role": "run"})
    with pytest.raises(InputError, match="300 show the machine stopped"):
        fit_telemetry(machine, np.column_stack([pump(300), np.zeros(300)]))


def test_constant_rows_are_refused_and_a_constant_sensor_is_named():
    with pytest.raises(InputError, match="every channel is constant"):
        fit_telemetry(MACHINE, np.tile(pump(1), (300, 1)))
    rows = pump(300)
    rows[:, WINDING] = 85
    assert "winding is constant at 85" in fit_telemetry(MACHINE, rows).warnings[0]
    rows[:, CURRENT] = np.abs(np.random.default_rng(0).normal(0, 0.02, 300))
    assert "current is next to nothing" in fit_telemetry(MACHINE, rows).warnings[0]


def test_a_probe_that_was_unplugged_for_a_while_does_not_widen_its_range():
    rows = pump(500)
    rows[100:250, WINDING] = -127
    model = fit_telemetry(MACHINE, rows)
    assert "winding read -127" in model.warnings[0]
    found = model.channel_ranges(MACHINE)["winding"]
    assert found.trained_low == pytest.approx(60, abs=1) and found.warning_low is None
    assert found.warning_high == pytest.approx(70, abs=1)


def test_extending_adds_a_duty_and_keeps_the_old_one_as_sharp():
    old, heavy = fit_telemetry(MACHINE, pump(400)), pump(100, 2) * HEAVY
    new = extend_telemetry(old, MACHINE, pump(200, 1) * HEAVY)
    assert calls_out(old, heavy) and not calls_out(new, np.vstack([heavy, pump(100, 3), heavy]))
    assert new.summary["regimes"] == [400, 200]
    for rows in (pump(100, 3), heavy):
        assert calls_out(new, rows * [1, 1, 1, 1.6, 1])


@pytest.mark.parametrize("columns", [range(5), [WINDING, VIBRATION], [WINDING]])
def test_extending_at_a_known_load_accepts_both_levels(columns):
    machine = described(dict(np.array(list(PUMP.items()))[columns].tolist()))
    usual, rougher, worse = ((pump(200) * [1, 1, k, k**2, 1])[:, columns] for k in (1, 1.3, 1.8))
    old = fit_telemetry(machine, usual)
    new = extend_telemetry(old, machine, rougher)
    assert calls_out(old, rougher, machine) and calls_out(new, worse, machine)
    assert not calls_out(new, np.vstack([usual, rougher]), machine)


def test_what_cannot_be_extended_is_refused():
    machine = telemetry_machine(PUMP, method="paper")
    with pytest.raises(InputError, match="cannot be extended"):
        extend_telemetry(fit_telemetry(machine, pump(100)), machine, pump(100, 1))
    with pytest.raises(InputError, match="100 show the machine stopped"):
        extend_telemetry(fit_telemetry(MACHINE, pump(100)), MACHINE, pump(100) / 100)
