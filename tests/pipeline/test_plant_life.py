"""Awkward moments of a pump's life, on signals that owe nothing to the simulator."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import signal as filters

from gearwarden.models.decision.verdict import give_verdict
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Bearing, Channel, Iso, Limit, Machine
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.training.summary import describe
from gearwarden.tools.training.train import train
from support.machines import call_outs, save

RATE = 8192
PUMP = Machine(
    "pump", (Channel("a", "g"),), sample_rate=RATE, rpm=1480, bearings=(Bearing("b", 9, 7.94, 39),)
)


def pump(seconds, rpm=1480, *, noise=1.0, mm_s=1.0, hiss=0.0, neighbour=0.0, seed=0):
    """In g. `rpm` may be a pair, for a ramp; `neighbour` is the share of a twin that arrives."""
    random, count = np.random.default_rng([seed, seconds]), RATE * seconds
    speed = np.linspace(*np.broadcast_to(rpm, 2), count) / 1480
    angle = 2 * np.pi * np.cumsum(speed) * 1480 / 60 / RATE
    lines = {1: mm_s, 2: 0.3, 3: 0.1, 7: 0.25}
    tones = sum(0.0224 * size * order * np.sin(order * angle) for order, size in lines.items())
    white = random.standard_normal((3, count))
    flow = 0.25 * white[0] + sum(
        filters.lfilter(*filters.iirpeak(hz, 5, RATE), white[0]) for hz in (700, 2600)
    )
    x = speed**2 * tones + 0.05 * noise * speed**1.5 * flow + 3e-4 * white[1]
    x += hiss * np.diff(white[2], prepend=0)
    if neighbour:
        twin = pump(seconds, 1492, seed=seed + 1)[:, 0]
        x += neighbour * filters.lfilter(*filters.butter(1, 400, fs=RATE), twin)
    return x[:, None].astype(np.float32)


def beside(samples, value):
    return np.column_stack((samples[:, 0], np.full(len(samples), value, np.float32)))


def wired(role, **changes):
    return replace(PUMP, channels=(*PUMP.channels, Channel("x", "", role=role)), **changes)


@pytest.fixture
def learn(tmp_path):
    def run(machine, *recordings, **options):
        files = [save(tmp_path / f"{i}.wav", machine, [x]) for i, x in enumerate(recordings)]
        return train(machine, files, **options)

    return run


def lived(model, *stretches, machine=None):
    """The standing at the end, the call-outs and the readings of one unbroken stream."""
    pipeline = Pipeline(machine or model.machine, model, RATE, origin="test")
    readings = pipeline.feed(np.concatenate(stretches))
    calls = call_outs([event for reading in readings for event in reading.events])
    return give_verdict(readings[-1], pipeline.active()).standing, calls, readings


def test_a_pump_that_runs_dry_has_not_stopped(learn):
    model = learn(PUMP, pump(20))
    assert lived(model, pump(20, noise=0.3, mm_s=12))[0] == "danger"
    assert lived(model, pump(20, noise=0.2))[:2] == ("not_judged", [])


def test_a_loose_sensor_that_loses_the_high_frequencies_is_not_healthy(learn):
    muffled = filters.lfilter(*filters.butter(4, 500, fs=RATE), pump(20, seed=1), axis=0)
    assert lived(learn(PUMP, pump(20)), muffled)[0] != "healthy"


def test_standby_beside_a_twin_is_a_stop_before_and_after_it_is_taught(learn):
    model, standby = learn(PUMP, pump(20)), pump(20, 0, neighbour=0.15)
    for taught in (model, learn(PUMP, standby, extend=model)):
        assert lived(taught, pump(5), standby)[:2] == ("stopped", [])


@pytest.mark.parametrize("neighbour", [0, 0.1])
def test_a_model_of_standby_is_put_right_by_the_first_run(learn, neighbour):
    standby = pump(20, 0, neighbour=neighbour)
    model = learn(PUMP, standby)
    assert lived(model, standby, pump(4, (0, 1480)), pump(25))[:2] == ("not_judged", [])
    assert lived(learn(PUMP, pump(20), extend=model), pump(5), standby)[0] == "stopped"


def test_a_sensor_is_not_relearned_at_rest(learn):
    with pytest.raises(InputError, match="stand still"):
        learn(PUMP, pump(20, 0), extend=learn(PUMP, pump(20)), relearn=["a"])


def test_a_run_signal_may_lead_a_slow_start_and_lag_the_stop(learn):
    model = learn(wired("run"), beside(pump(20), 1))
    start = beside(pump(5, 0), 0), beside(pump(5, 0), 1), beside(pump(30, (0, 1480)), 1)
    stop = beside(pump(10), 1), beside(pump(8, 0), 1), beside(pump(5, 0), 0)
    assert lived(model, *start, *stop)[:2] == ("stopped", [])


def test_a_frozen_speed_signal_is_a_sensor_fault(learn):
    machine = wired("speed", rpm=None, rpm_range=(800, 1600))
    model = learn(machine, *(beside(pump(15, rpm), rpm) for rpm in (900, 1480)))
    _, calls, readings = lived(model, beside(pump(45, 900, seed=1), 1480))
    assert [event.alarm for event in calls] == ["sensor.x"]
    assert readings[-1].rpm == pytest.approx(900, rel=0.01)


def test_a_load_that_training_never_heard_is_left_aside(learn):
    machine = wired("load", rpm=None, rpm_range=(800, 1600))
    model = learn(machine, *(beside(pump(15, rpm), np.nan) for rpm in (900, 1480)))
    assert any("no values" in line for line in describe(model))
    assert lived(model, beside(pump(10, 1200), 60))[:2] == ("healthy", [])


def test_bursts_that_keep_coming_are_no_knock(learn):
    cycles = [x for i in range(10) for x in (pump(3, seed=i), pump(2, hiss=0.5, seed=i))]
    assert lived(learn(PUMP, pump(20)), *cycles)[0] == "warning"


def test_a_night_at_low_speed_clears_nothing(learn):
    model = learn(PUMP, pump(15), pump(15, 800))
    standing, calls, _ = lived(model, pump(15, mm_s=6), *[pump(60, 800)] * 18)
    assert (standing, len(calls)) == ("warning", 1)


def test_an_offset_does_not_keep_a_repaired_alarm_on(learn):
    stretches = pump(20, mm_s=6) + 0.14, pump(30) + 0.14
    standing, calls, _ = lived(learn(PUMP, pump(20)), *stretches)
    assert (standing, calls[0].evidence["fault"]) == ("healthy", "unbalance")


@pytest.mark.parametrize("window", [0.05, 0.1])
def test_short_windows_measure_velocity_truly(window):
    machine = replace(PUMP, window=window, iso=Iso(2, "rigid"))
    _, (alarm,), _ = lived(None, pump(8, mm_s=6), machine=machine)
    assert alarm.evidence["value"] == pytest.approx(6, rel=0.03)


@pytest.mark.parametrize(("every", "running_rows"), [(90_000, 60), (60, 8)])
def test_a_delay_adds_up_over_rare_rows_and_short_runs(every, running_rows):
    channels = Channel("v", "mm/s"), Channel("on", "", role="run")
    machine = Machine("p", channels, kind="telemetry", limits=(Limit("mm/s", 1, delay=600),))
    on = np.arange(240) % 60 < running_rows
    pipeline = Pipeline(machine, None, None, origin="test")
    pipeline.feed(np.column_stack((2.0 * on, on)), every * np.arange(240.0))
    assert [event.severity for event in pipeline.active()] == ["warning"]


def test_a_sweep_teaches_every_speed(learn):
    machine = replace(PUMP, rpm=None, rpm_range=(600, 1800))
    model = learn(machine, pump(120, (600, 1750)))
    assert lived(model, pump(15, 1100))[:2] == ("healthy", [])


def test_training_cautions_against_what_may_be_a_fault(learn):
    loud = describe(learn(PUMP, pump(20), pump(15, hiss=0.4)))
    assert loud[0].startswith("Caution")
    rough = describe(learn(replace(PUMP, iso=Iso(2, "rigid")), pump(15, mm_s=12)))
    assert any(line.startswith("Caution") and "zone D" in line for line in rough[:2])
