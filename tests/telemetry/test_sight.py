"""A lost sensor is no stop and no healthy machine; a true stop calls nobody."""

import numpy as np
import pytest

from gearwarden.models.decision.verdict import give_verdict
from support.telemetry import PUMP, described, pump, watched

CURRENT, PRESSURE, WINDING, VIBRATION, FLOW = range(5)
AT_REST = [0.02, 0.01, 25, 0.05, 0]
RUN = {"running": {"role": "run"}}


def only(*columns):
    return described({name: PUMP[name] for name in np.array(list(PUMP))[list(columns)].tolist()})


def resting(count, seed=2):
    return AT_REST * np.exp(0.01 * np.random.default_rng(seed).normal(size=(count, 5)))


def alarms(events):
    return [(event.event, event.alarm) for event in events]


@pytest.mark.parametrize("columns", [range(5), range(4), [CURRENT, VIBRATION], [CURRENT, FLOW]])
@pytest.mark.parametrize("factor", [0, 0.001, 0.1])
def test_a_current_sensor_that_reads_next_to_nothing_is_no_stop(columns, factor):
    rows = pump(200, 1)
    rows[50:, CURRENT] *= factor
    readings, events = watched(only(*columns), pump(400)[:, columns], rows[:, columns])
    assert alarms(events) == [("raise", "sensor.current")]
    assert readings[-1].state == "running"
    assert give_verdict(readings[-1], events).standing == "not_judged"


def test_a_pump_that_fails_behind_a_dead_current_sensor_is_still_judged():
    rows = pump(300, 1)[:, :4]
    rows[:, CURRENT] = 0
    rows[100:] *= [1, 0.6, 1.2, 1.4]
    _, events = watched(only(*range(4)), pump(400)[:, :4], rows)
    assert {event.alarm for event in events} == {"sensor.current", "telemetry"}
    assert all(word in events[-1].message for word in ("pressure", "winding", "vibration"))


def test_with_a_dead_current_sensor_stops_still_show_and_only_a_reading_clears_its_alarm():
    rows = np.vstack([pump(100, 1), resting(100), pump(200, 3)])
    rows[:300, CURRENT] = 0
    readings, events = watched(described(PUMP), pump(400), rows)
    assert [readings[i].state for i in (99, 199, 299)] == ["running", "stopped", "running"]
    assert alarms(events) == [("raise", "sensor.current"), ("clear", "sensor.current")]
    assert events[1].seconds > 300


@pytest.mark.parametrize("columns", [range(5), [WINDING, VIBRATION, FLOW]])
@pytest.mark.parametrize("factor", [0.001, 1 / 25.4, 1 / 9.81])
def test_a_vibration_sensor_at_the_wrong_scale_raises_a_sensor_alarm(columns, factor):
    rows = pump(200, 1)
    rows[50:, VIBRATION] *= factor
    _, events = watched(only(*columns), pump(400)[:, columns], rows[:, columns])
    assert alarms(events) == [("raise", "sensor.vibration")]


@pytest.mark.parametrize(
    ("column", "value"),
    [(WINDING, -127), (WINDING, -200), (WINDING, 850), (WINDING, 6), (CURRENT, 14e3)],
)
def test_what_cannot_be_a_reading_blames_the_sensor_and_not_the_machine(column, value):
    rows = pump(200, 1)
    rows[50:, column] = value
    _, events = watched(described(PUMP), pump(400), rows)
    assert alarms(events) == [("raise", f"sensor.{list(PUMP)[column]}")]


@pytest.mark.parametrize(("unit", "code"), [("°C", -127), ("°F", -196.6), ("", -127)])
def test_an_unplugged_probe_is_known_with_no_model(unit, code):
    _, events = watched(described({"temperature": unit}), None, np.full((20, 1), float(code)))
    assert alarms(events) == [("raise", "sensor.temperature")]


@pytest.mark.parametrize("trained", [False, True])
def test_a_cryogenic_pump_is_no_broken_probe(trained):
    cold = np.array([0, 0, -220, 0, 0])
    assert not watched(described(PUMP), pump(400) + cold if trained else None, pump(99) + cold)[1]


@pytest.mark.parametrize("stop_in_training", [False, True])
@pytest.mark.parametrize(
    "rest",
    [
        AT_REST,
        [0.02, 4, 60, 0.05, 0],  # pressure stays in a shared header, and the winding is still warm
        [0.02, 4, 25, 1.8, 30],  # and a neighbour's flow passes the meter and shakes the frame
        [0.02, 4, 60, 1.0, 0],
    ],
)
def test_a_true_stop_and_start_call_nobody(rest, stop_in_training):
    stop = resting(200) / np.maximum(AT_REST, 1e-9) * rest
    stop[:, FLOW] = rest[FLOW]
    # With no stop in training, flow at its full level with no current cannot be told from running.
    columns = range(5) if stop_in_training or not rest[FLOW] else range(4)
    training = np.vstack([pump(300), stop, pump(300, 4)]) if stop_in_training else pump(400)
    rows = np.vstack([pump(50, 1), stop, pump(100, 3)])
    readings, events = watched(only(*columns), training[:, columns], rows[:, columns])
    assert not events
    assert {one.state for one in readings[50:250]} == {"stopped"}


def with_run(rows, on):
    return np.column_stack([rows, np.broadcast_to(on, len(rows))])


@pytest.mark.parametrize("trained", [False, True])
def test_a_run_signal_settles_standby_beside_a_noisy_neighbour(trained):
    machine = described({"vibration": "mm/s", "running": ""}, **RUN)
    training = with_run(pump(400)[:, [VIBRATION]], 1) if trained else None
    readings, events = watched(machine, training, with_run(3 * pump(200, 1)[:, [VIBRATION]], 0))
    assert not events and {one.state for one in readings} == {"stopped"}


def test_a_run_signal_shows_that_the_only_sensor_has_fallen_off():
    machine = described({"vibration": "mm/s", "running": ""}, **RUN)
    shaking = pump(400)[:, [VIBRATION]]
    _, events = watched(machine, with_run(shaking, 1), with_run(shaking / 30, 1))
    assert alarms(events) == [("raise", "sensor.vibration")]


def test_a_run_signal_that_is_stuck_off_is_overruled_by_the_current():
    machine = described(PUMP | {"running": ""}, **RUN)
    readings, events = watched(machine, with_run(pump(400), 1), with_run(pump(99, 1), 0))
    assert alarms(events) == [("raise", "sensor.running")] and readings[-1].state == "running"


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize("lost", ["current", "running"])
def test_a_stale_value_is_never_a_stop(lost, trained):
    units = {"current": "A", "winding": "°C"} | ({"running": ""} if lost == "running" else {})
    training = with_run(pump(400)[:, [CURRENT, WINDING]], 1)[:, : len(units)]
    rows = training[:100].copy()
    rows[:10, ::2] = 0
    rows[10:, list(units).index(lost)] = np.nan
    readings, events = watched(described(units, **RUN), training if trained else None, rows)
    assert readings[9].state == "stopped"
    assert "stopped" not in {one.state for one in readings[16:]}
    assert alarms(events) == [("raise", f"sensor.{lost}")]


def test_a_probe_that_is_stuck_cold_keeps_its_warning():
    rows = pump(200, 1)
    rows[:, WINDING] = 6
    assert alarms(watched(described(PUMP), pump(400), rows)[1]) == [("raise", "sensor.winding")]
