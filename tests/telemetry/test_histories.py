"""Whole histories of simulated pumps, through the pipeline."""

from dataclasses import replace

import numpy as np
import pytest

from gearwarden.models.bundle.model import Model
from gearwarden.models.machine.description import Channel, Machine
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.training.telemetry.fit import fit_telemetry
from support.pumps import FAULTY, HEALTHY, call_outs
from support.telemetry import MOTOR, motor, telemetry_machine


@pytest.mark.parametrize(
    "name",
    [
        "short cycles, safety limits",
        "slow ramps, safety limits",
        "slow build-up, none in training",
        "slower than in training",
        "half the values missing",
        "a thermometer read every 60 rows",
    ],
)
def test_a_healthy_pump_calls_nobody_out(name):
    assert not call_outs(replace(HEALTHY[name], rows=2000), seed=0)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("dry, steady", "pressure is below"),
        ("dry, slow ramps", "pressure is below"),
        ("sag, slower than in training", "voltage is below"),
        ("bearing, a standby pump", "against 1."),
        ("frozen winding", "Sensor winding is stuck"),
        ("lost winding", "Sensor winding has stopped"),
    ],
)
def test_a_fault_calls_out_once(name, words):
    [(row, event)] = call_outs(replace(FAULTY[name], rows=2000), seed=0)
    assert row >= 0 and words in event.message


def test_an_alarm_outlasts_a_stop_and_reports_a_second_fault():
    machine, rows = telemetry_machine(), motor(400, seed=1)
    rows[:, 4] *= 1.4
    rows[100:150, [0, 4]] = 0
    rows[300:, 2] += 60
    model = Model(machine=machine, telemetry=fit_telemetry(machine, motor(200)))
    readings = Pipeline(machine, model, None, origin="test").feed(rows)
    events = [event for one in readings for event in one.events if event.severity != "info"]
    assert [(event.event, event.evidence["fault"]) for event in events] == [
        ("raise", "high vibration"),
        ("update", "high temperature, high vibration"),
    ]


@pytest.mark.parametrize("in_training", [False, True])
def test_standby_is_neither_a_dry_pump_nor_a_stuck_sensor(in_training):
    machine = telemetry_machine(MOTOR | {"flow": "l/min"})
    rows = np.column_stack([motor(600), motor(600, seed=1)[:, 0]])
    rows[400:] *= [0.14, 1, 1, 1, 0, 0]
    trained = fit_telemetry(machine, rows if in_training else rows[:400])
    pipeline = Pipeline(machine, Model(machine=machine, telemetry=trained), None, origin="test")
    assert all(e.severity == "info" for one in pipeline.feed(rows) for e in one.events)


@pytest.mark.parametrize(("current", "severities"), [(0.1, []), (4, ["danger"])])
def test_a_stop_is_not_below_the_limit_even_before_training(current, severities):
    machine = Machine("pump", (Channel("current", "A", low=8),), "telemetry")
    readings = Pipeline(machine, None, None, origin="test").feed(np.full((20, 1), current, float))
    assert [event.severity for one in readings for event in one.events] == severities
