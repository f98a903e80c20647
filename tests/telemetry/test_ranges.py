"""The default method, on simulated motors."""

import json

import numpy as np
import pytest

from gearwarden.models.errors import InputError
from gearwarden.tools.simulator.schedule import Fault, plant_duty
from gearwarden.tools.simulator.simulator import Simulator
from gearwarden.tools.training.telemetry.fit import fit_telemetry
from gearwarden.tools.training.telemetry.summary import describe_telemetry
from support.telemetry import MOTOR, called_out, judged, motor, telemetry_machine

CURRENT, VOLTAGE, TEMPERATURE, HUMIDITY, VIBRATION = range(5)
NO_UNITS = dict.fromkeys(MOTOR, "")


@pytest.mark.parametrize("units", [MOTOR, NO_UNITS, {f"c{j}": "" for j in range(5)}])
@pytest.mark.parametrize("rows_per_kelvin", [1, 1000])
def test_a_motor_that_only_overheats_warns_however_slowly(units, rows_per_kelvin):
    rows = motor(15 * rows_per_kelvin + 100, seed=1)
    rise = np.minimum(np.arange(len(rows)) / rows_per_kelvin, 15)
    rows[:, TEMPERATURE] += rise
    levels, last = judged(telemetry_machine(units), motor(400), rows)
    assert (levels[-50:] == 2).all() and not (levels[rise < 5] == 2).any()
    assert last.message.startswith(f"{list(units)[TEMPERATURE]} is above its trained range: 7")


def test_a_warm_up_in_training_does_not_blind_it_to_overheating():
    training, rows = motor(2000), motor(100, seed=1)
    training[:, TEMPERATURE] -= 40 * np.exp(-np.arange(2000) / 300)
    rows[:, TEMPERATURE] += 13
    assert called_out(judged(telemetry_machine(), training, rows)[0])
    assert not fit_telemetry(telemetry_machine(), training).summary["notes"]
    unfinished = fit_telemetry(telemetry_machine(), training[:400])
    assert "temperature was still rising" in describe_telemetry(unfinished, telemetry_machine())[-1]


def test_an_unfinished_warm_up_is_followed_to_its_end_but_a_steady_climb_is_not():
    warming, climbing, warm = motor(200), motor(200), motor(100, seed=1)
    warming[:, TEMPERATURE] -= 40 * np.exp(-np.arange(200) / 300)
    climbing[:, TEMPERATURE] -= np.linspace(30, 15, 200)
    assert not called_out(judged(telemetry_machine(), warming, warm)[0])
    assert called_out(judged(telemetry_machine(), climbing, warm)[0])
    warm[:, TEMPERATURE] += 15
    assert called_out(judged(telemetry_machine(), warming, warm)[0])


def test_one_step_of_a_coarse_meter_is_no_fault():
    training, rows = motor(100).round(), motor(100, seed=1).round()
    for level, expected in ((3, False), (4, True)):
        rows[:, VIBRATION] = level
        assert called_out(judged(telemetry_machine(), training, rows)[0]) == expected


def test_a_very_smooth_machine_needs_more_than_a_quarter():
    smooth = np.array([1, 1, 1, 1, 0.2])
    for factor, expected in ((1.5, False), (2.1, True)):
        rows = motor(100, seed=1) * smooth
        rows[:, VIBRATION] *= factor
        assert called_out(judged(telemetry_machine(), motor(400) * smooth, rows)[0]) == expected


def test_a_counter_is_refused():
    rows = np.column_stack([motor(100), 5000 + np.arange(100) / 60])
    with pytest.raises(InputError, match="'hours' only ever counts up"):
        fit_telemetry(telemetry_machine(MOTOR | {"hours": "h"}), rows)


def test_error_codes_in_training_do_not_blind_it():
    training, rows = motor(400), motor(100, seed=1)
    training[[0, 90, 91, 300], TEMPERATURE] = 999
    rows[:, TEMPERATURE] += 13
    assert called_out(judged(telemetry_machine(), training, rows)[0])


def test_a_unit_with_its_detector_is_still_vibration():
    units = {f"c{j}": unit for j, unit in enumerate(["A", "V", "°C", "%RH", "mm/s RMS"])}
    rows = motor(100, seed=1)
    rows[:, VIBRATION] *= 0.5  # quieter, which for an unknown quantity would warn
    assert not called_out(judged(telemetry_machine(units), motor(400), rows)[0])


def test_fahrenheit_needs_the_same_rise_in_kelvin():
    machine, rows = telemetry_machine(MOTOR | {"temperature": "°F"}), motor(100, seed=1)
    for rise, expected in ((14, False), (22, True)):
        hotter = rows + rise * np.eye(5)[TEMPERATURE]
        assert called_out(judged(machine, motor(400), hotter)[0]) == expected


def test_daily_swings_call_nobody_out():
    rows = motor(3 * 1440)
    day = np.sin(2 * np.pi * np.arange(len(rows)) / 1440 - np.pi / 2)
    rows[:, TEMPERATURE] += 4.5 * day
    rows[:, HUMIDITY] -= 20 * day
    rows[:, VOLTAGE] -= 5 * day
    assert not called_out(judged(telemetry_machine(), rows[:200], rows[200:])[0])


def test_an_ambient_channel_excuses_summer_but_not_overheating():
    machine = telemetry_machine(MOTOR | {"ambient": "°C"})
    training, rows = (np.column_stack([motor(400, seed), np.full(400, 5.0)]) for seed in (0, 1))
    rows[:, [TEMPERATURE, 5]] += 25
    assert not called_out(judged(machine, training, rows)[0])
    rows[:, TEMPERATURE] += 13
    assert called_out(judged(machine, training, rows)[0])


def with_stop(rows, start, end):
    rows = rows.copy()
    running = np.interp(np.arange(len(rows)), [start - 8, start, end, end + 1], [1, 0, 0, 1])
    rows[:, [CURRENT, VOLTAGE]] *= running[:, None]
    rows[:, VIBRATION] *= np.maximum(running, 0.03)
    rows[start : start + 40, TEMPERATURE] += 12  # heat soak
    rows[start + 40 : end + 50, TEMPERATURE] = 25
    rows[end + 1 : end + 12, CURRENT] *= 6
    rows[end + 1 : end + 12, VIBRATION] *= 1.3
    return rows


@pytest.mark.parametrize("stop_in_training", [False, True])
def test_stops_and_starts_call_nobody_out_and_hide_no_later_fault(stop_in_training):
    training = with_stop(motor(900), 300, 500) if stop_in_training else motor(400)
    rows = with_stop(motor(800, seed=1), 100, 400)
    rows[600:, VIBRATION] *= 1.5
    levels, _ = judged(telemetry_machine(), training, rows)
    assert not called_out(levels[:600]) and not levels[101:415].any()
    assert (levels[620:] == 2).all()


def test_a_dead_current_sensor_does_not_hide_a_fire():
    rows = motor(100, seed=1)
    rows[:, CURRENT] = 0
    rows[:, TEMPERATURE] += 30
    assert called_out(judged(telemetry_machine(), motor(400), rows)[0])


def duty(loads, rows_each, seed):
    load = np.repeat(loads, rows_each)
    rows = motor(len(load), seed)
    rows[:, [CURRENT, VIBRATION]] *= load[:, None]
    return rows


def test_a_fault_at_light_load_is_seen_though_full_load_shakes_more():
    training = duty([1, 0.5, 1, 0.5], 200, 0)
    assert fit_telemetry(telemetry_machine(), training).summary["regimes"] == [400, 400]
    healthy = duty([0.5, 0.75, 1, 0.3], 100, 1)  # two of these loads are new
    assert not called_out(judged(telemetry_machine(), training, healthy)[0])
    faulty = duty([0.5], 100, 2)
    faulty[:, VIBRATION] *= 1.7
    assert called_out(judged(telemetry_machine(), training, faulty)[0])


@pytest.mark.parametrize(
    ("channel", "factor", "level"),
    [
        (CURRENT, 1.3, 2),
        (CURRENT, 0.7, 1),
        (VOLTAGE, 0.85, 2),
        (VOLTAGE, 1.05, 1),
        (VIBRATION, 0.5, 1),
        (HUMIDITY, 1.8, 1),
        (TEMPERATURE, 0.5, 1),
        (TEMPERATURE, 1.0, 0),
    ],
)
def test_only_large_changes_in_the_harmful_direction_warn(channel, factor, level):
    rows = motor(100, seed=1)
    rows[:, channel] *= factor
    assert (judged(telemetry_machine(), motor(400), rows)[0][20:] == level).all()


@pytest.mark.parametrize(("channel", "factor"), [(CURRENT, 1.45), (VIBRATION, 1.7)])
def test_a_smoothly_varying_load_does_not_hide_an_overload(channel, factor):
    load = np.random.default_rng(0).permutation(np.linspace(0.4, 1, 60))
    training = duty(load, 40, 0)
    assert not called_out(judged(telemetry_machine(), training, duty(load * 1.1, 40, 1))[0])
    rows = motor(100, seed=2)
    rows[:, channel] *= factor
    assert called_out(judged(telemetry_machine(), training, rows)[0])


def test_glitches_do_not_warn_and_leave_no_trace():
    rows = motor(200, seed=1)
    rows[50:53] = 1e308
    rows[90] = -np.inf
    levels, _ = judged(telemetry_machine(), motor(400), rows)
    assert levels.max() == 1 and not levels[65:].any()


@pytest.mark.parametrize("method", ["envelope", "paper"])
def test_missing_values_are_survived(method):
    training, rows = motor(600), motor(1000, seed=1)
    rows[500:, [TEMPERATURE, VIBRATION]] *= 1.5
    rng = np.random.default_rng(0)
    for table in (training, rows):
        table[rng.random(table.shape) < 0.1] = np.nan
        table[100:120] = np.nan
    rows[np.arange(1000) % 20 > 0, TEMPERATURE] = np.nan  # a slower sensor
    rows[300:, HUMIDITY] = np.nan
    levels, _ = judged(telemetry_machine(method=method), training, rows)
    assert called_out(levels[500:])
    assert method == "paper" or not levels[:500].any()


@pytest.mark.parametrize("seed", range(3))
def test_a_working_life_is_quiet_until_the_cooling_fails(seed):
    hour, machine = 3600, telemetry_machine()
    fault = Fault("overheating", severity=1.0, onset=48 * hour, growth=2 * hour)
    schedule = plant_duty(72 * hour, seed, faults=(fault,))
    rows = Simulator(machine, schedule, rate=0.2, seed=seed).read(72 * hour).astype(float)
    day = len(rows) // 3
    levels, _ = judged(machine, rows[:day], rows[day:])
    assert not called_out(levels[:day]) and called_out(levels[day:])


def test_too_little_data_is_a_clear_error():
    with pytest.raises(InputError, match="at least 30 rows, and there are 10"):
        fit_telemetry(telemetry_machine(), motor(10))
    rows = motor(100)
    rows[3:, HUMIDITY] = np.nan
    with pytest.raises(InputError, match="'humidity' has a value in 3 of the 100 rows"):
        fit_telemetry(telemetry_machine(), rows)
    with pytest.raises(InputError, match="'room' is not a slow channel"):
        fit_telemetry(telemetry_machine(ambient=("room",)), motor(100))


@pytest.mark.parametrize("seed", range(8))
def test_odd_tables_are_refused_as_stopped_or_do_not_warn_on_themselves(seed):
    rng = np.random.default_rng(seed)
    count, width = int(rng.choice([30, 70, 300])), int(rng.integers(1, 5))
    columns = [
        np.zeros(count),
        np.full(count, -7.0),
        (rng.random(count) < 0.1) * 1.0,
        rng.normal(size=count),
        1e9 + rng.normal(size=count),
        1e-12 * rng.random(count),
    ]
    rows = np.column_stack([columns[j] for j in rng.integers(6, size=width)])
    machine = telemetry_machine({name: MOTOR[name] for name in list(MOTOR)[-width:]})
    try:
        model = fit_telemetry(machine, rows)
    except InputError as error:
        assert "stopped" in str(error)
        return
    json.dumps(model.summary, allow_nan=False)
    assert not called_out(judged(machine, rows, rows)[0])
