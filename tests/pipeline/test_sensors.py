"""A broken sensor is a sensor alarm, never a machine alarm."""

import itertools

import numpy as np
import pytest

from gearwarden.kernels.windows import clipped_shares
from gearwarden.models.machine.description import Channel
from gearwarden.models.measure.features import Measurer
from gearwarden.models.measure.windows import Window
from gearwarden.models.pipeline import Pipeline
from gearwarden.models.state.replay import ReplayWatch
from gearwarden.tools.simulator.schedule import Fault
from support.machines import PLANT, call_outs, machine, signal, trained_on

GEARBOX, WITH_TACHO, *_ = PLANT
SPOILERS = {
    "flat_line": lambda x: np.full_like(x, 0.3),
    "non_finite": lambda x: np.where(np.arange(len(x))[:, None] % 1000, x, np.nan),
    "clipping": lambda x: x.clip(-x.std(), x.std()),
    "bias_drift": lambda x: x + np.linspace(0, 3, len(x), dtype=x.dtype)[:, None],
}


@pytest.mark.parametrize("fault", SPOILERS)
def test_each_fault_is_named_and_clears(model, watch, fault):
    healthy = signal(GEARBOX, 30)
    _, events = watch(model, healthy, SPOILERS[fault](healthy), healthy)
    assert {event.kind for event in events} == {"sensor"}
    assert call_outs(events)[0].evidence["fault"] == fault
    assert events[-1].event == "clear"


@pytest.mark.parametrize("seconds", [0.031, 0.25, 1, 1.37, 2])
@pytest.mark.parametrize("step", [1e-6, 0.02], ids=["fine", "coarse"])
def test_a_buffer_that_is_sent_again_and_again_is_not_healthy(model, watch, seconds, step):
    healthy = (signal(GEARBOX, 50) / step).round() * step
    cut = int(20 * GEARBOX.sample_rate)
    buffer = healthy[cut : cut + int(seconds * GEARBOX.sample_rate)]
    stuck = np.tile(buffer, (int(70 / seconds), 1))
    readings, events = watch(model, np.concatenate([healthy[:cut], stuck, healthy[cut:]]))
    assert all(reading.health is None for reading in readings if 70 < reading.seconds < 88)
    sensor = [event for event in events if event.kind == "sensor"]
    assert [event.event for event in sensor] == ["raise", "clear"]
    assert "same samples" in sensor[0].message
    assert not readings[-1].doubt


def test_the_same_snapshot_is_a_stuck_sensor_but_the_same_recording_is_not(model):
    snapshot = signal(GEARBOX, 1)
    for recordings, alarms in ((False, ["sensor.a1"]), (True, [])):
        pipeline = Pipeline(GEARBOX, model, GEARBOX.sample_rate, origin="")
        for _ in range(12):
            if recordings:
                pipeline.begin_recording()
            pipeline.feed(snapshot, gap=True)
        assert [event.alarm for event in pipeline.active()] == alarms


def test_a_converter_that_barely_moves_is_not_taken_for_stuck():
    measurer = Measurer(GEARBOX, GEARBOX.sample_rate)
    replay, random = ReplayWatch(measurer.plan, 1), np.random.default_rng(0)
    hum = np.sin(2 * np.pi * 50 * np.arange(measurer.plan.length) / GEARBOX.sample_rate)
    for size, noise in itertools.product([0, 3, 30, 300], [0.13, 0.3, 1]):
        for _ in range(20):
            counts = (size * hum + random.normal(0, noise, (1, len(hum)))).round()
            replay.add(measurer.measure(Window(counts.astype(np.float32), np.zeros(1), True)))
            assert replay.stuck == [False]


def test_too_much_gain_is_no_machine_fault(model, watch):
    _, events = watch(model, (30 * signal(GEARBOX, 20)).clip(-2, 2))
    assert [event.kind for event in events] == ["sensor"]


def test_the_other_channels_are_still_judged(watch, tmp_path):
    pair = machine("pair", Channel("a2", "g"))
    samples = signal(pair, 20, Fault("outer_race", severity=1))
    samples[:, 0] = np.inf
    _, events = watch(trained_on(pair, tmp_path), samples)
    assert {event.alarm for event in call_outs(events)} == {"sensor.a1", "vibration"}


def test_a_dead_tacho_does_not_pass_for_a_stop(watch, tmp_path):
    model = trained_on(WITH_TACHO, tmp_path)
    for faults, expected in (((), set()), ((Fault("outer_race", severity=1),), {"vibration"})):
        samples = signal(WITH_TACHO, 45, *faults)
        samples[:, 1] = 0
        assert {e.alarm for e in call_outs(watch(model, samples)[1])} == {"sensor.tacho", *expected}


def test_clipping_is_told_from_coarse_steps_and_pure_tones():
    noise = np.random.default_rng(0).standard_normal(20000)
    tone = np.sin(0.0377 * np.arange(20000))
    innocent = [noise, noise.round(), (0.6 * noise).round(), tone, (500 * tone).round()]
    assert not clipped_shares(np.array(innocent, np.float32)).any()
    clipped = np.array([noise.clip(-2, 2), noise.clip(None, 1.5), tone.clip(-0.8, 0.8)], np.float32)
    expected = [np.isin(row, [row.min(), row.max()]).mean() for row in clipped]
    assert clipped_shares(clipped) == pytest.approx(expected)
