"""Limits and ISO zones on slow values hold in every state, with or without a model."""

import numpy as np
import pytest

from gearwarden.models.machine.description import Iso
from support.telemetry import PUMP, SENSOR, bursts, described, pump, watched

CURRENT, PRESSURE, WINDING, VIBRATION, FLOW = range(5)
ISO = Iso(group=2, support="rigid")
both_ways = pytest.mark.parametrize("trained", [False, True])


def raised(machine, trained, rows):
    events = watched(machine, pump(400) if trained else None, rows)[1]
    return [(event.severity, event.message) for event in events if event.kind == "machine"]


@both_ways
@pytest.mark.parametrize("current", [14, 5, 0, np.nan])
def test_high_holds_while_running_stalled_or_unknown(trained, current):
    machine = described(PUMP, winding={"high": 90}, current={"high": 20})
    rows = pump(60, 1) * (np.nan_to_num(current) / 14)
    rows[:, CURRENT], rows[:, WINDING] = current, 150
    assert any(s == "danger" and "winding" in words for s, words in raised(machine, trained, rows))


@both_ways
@pytest.mark.parametrize("current", [14, 0])
@pytest.mark.parametrize(("mm_s", "severity"), [(3.5, "warning"), (25, "danger")])
def test_iso_zones_apply_to_a_velocity_even_behind_a_dead_current(trained, current, mm_s, severity):
    rows = pump(90, 1) * [current / 14, 1, 1, mm_s / 1.8, 1]
    assert raised(described(PUMP, iso=ISO), trained, rows)[-1][0] == severity


@both_ways
@pytest.mark.parametrize("keys", [{}, {"low": 9, "high": 18}])
def test_a_stop_and_a_slow_start_pass_no_limit(trained, keys):
    machine = described(PUMP, iso=ISO, current=keys, pressure={"low": 3})
    rows = pump(400, 1)
    rows[100:200] *= [0.002, 0, 1, 0.03, 0]
    rows[200:210] *= [5, 1, 1, 3, 1]  # inrush, and a resonance on the way up
    rows[200:, PRESSURE] *= 1 - np.exp(-np.arange(200) / 30)
    assert not raised(machine, trained, rows)


@both_ways
@pytest.mark.parametrize(("step", "hours", "idle"), [(60, 24, 0.1), (60, 24, 0.35), (5, 3, 0.1)])
def test_high_is_reached_and_held_on_a_machine_that_runs_in_bursts(trained, step, hours, idle):
    machine = described(SENSOR, velocity={"high": 7})
    training = bursts(hours, step, idle=idle) if trained else None
    events = watched(machine, training, bursts(hours, step, 9, idle))[1]
    changes = [(event.event, event.severity) for event in events if event.event != "update"]
    assert changes == [("raise", "danger")]
