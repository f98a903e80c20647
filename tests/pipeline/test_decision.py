"""What calls a person out, and what does not. All signals are simulated."""

import numpy as np
import pytest
from msgspec import structs

from gearwarden.models.machine.description import (
    AlarmSettings,
    Channel,
    Iso,
    Machine,
    OperatingPoint,
)
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.simulator.schedule import Fault, Point, Schedule, plant_duty
from gearwarden.tools.simulator.simulator import Simulator
from gearwarden.tools.training.train import train
from support.machines import PLANT, call_outs, save, signal, trained_on

GEARBOX, WITH_TACHO, WITH_DRIVE, _ = PLANT
GROSS = Fault("outer_race", severity=1.5)
STOP_AND_START = ((0,), (20,), (26, 0, 0), (60, 0, 0), (66,))


def test_knocks_call_nobody_out(model, watch):
    readings, events = watch(model, signal(GEARBOX, 100, knocks=[0.2, 1.5, 30, 31, 32, 70]))
    assert {reading.state for reading in readings[10:25]} == {"running"}
    assert not call_outs(events)


def test_a_gross_fault_alarms_within_five_seconds_and_says_why(model, watch):
    _, events = watch(model, signal(GEARBOX, 60, structs.replace(GROSS, onset=20)))
    first = call_outs(events)[0]
    assert (first.kind, first.alarm) == ("machine", "vibration")
    assert 20 < first.seconds <= 25
    assert first.evidence["rise_db"] > first.evidence["limit_db"]
    assert {"osvm", "forest", "t2", "spe"} <= set(first.evidence["scores"])
    assert all(word in first.message for word in ("a1", "dB", "limit", "rpm"))


def test_slow_wear_is_one_alarm_that_escalates(model, watch):
    readings, events = watch(model, signal(GEARBOX, 400, structs.replace(GROSS, growth=380)))
    assert [event.severity for event in call_outs(events)] == ["warning", "danger"]
    assert not [event for event in events if event.event == "clear"]
    assert readings[2].health > 80 > 15 > readings[-1].health


def test_a_repair_clears_the_alarm(model, watch):
    _, events = watch(model, signal(GEARBOX, 90, structs.replace(GROSS, repaired=20)))
    assert events[-1].event == "clear"
    assert events[-1].seconds >= 30


def test_an_intermittent_fault_does_not_flood(model, watch):
    bad, good = signal(GEARBOX, 10, GROSS), signal(GEARBOX, 30)
    _, events = watch(model, *[bad, good] * 15)
    assert 1 <= [event.severity for event in call_outs(events)].count("warning") <= 2
    assert len(call_outs(events)) <= 4


def test_snapshots_keep_their_persistence(model, watch):
    samples = signal(GEARBOX, 6, GROSS)
    _, events = watch(model, *np.split(samples, 6))
    assert call_outs(events)


@pytest.mark.parametrize("machine", [GEARBOX, WITH_TACHO, WITH_DRIVE], ids=lambda m: m.name)
def test_a_stop_neither_raises_nor_clears(machine, watch, tmp_path):
    model = trained_on(machine, tmp_path)
    readings, events = watch(model, signal(machine, 100, points=STOP_AND_START))
    assert not call_outs(events)
    assert {reading.state for reading in readings[32:58]} == {"stopped"}
    assert "settling" in {reading.state for reading in readings[60:72]}
    assert readings[-1].state == "running"
    _, events = watch(model, signal(machine, 100, GROSS, points=STOP_AND_START))
    assert call_outs(events)
    assert "clear" not in {event.event for event in events}


@pytest.mark.parametrize("machine", [GEARBOX, WITH_TACHO], ids=lambda m: m.name)
@pytest.mark.parametrize("speed", [0.6, 1.2])
def test_an_unseen_speed_is_reported_but_hides_no_severe_fault(machine, speed, watch, tmp_path):
    model = trained_on(machine, tmp_path)
    readings, events = watch(model, signal(machine, 40, points=[(0, speed)]))
    assert [(event.alarm, event.severity) for event in events] == [("unseen_regime", "info")]
    assert readings[-1].rpm == pytest.approx(1480 * speed, rel=0.02)
    _, events = watch(model, signal(machine, 40, GROSS, points=[(0, speed)]))
    assert call_outs(events)[0].kind == "machine"


def test_each_regime_has_its_own_baseline(watch, tmp_path):
    two_speeds = Schedule((Point(0), Point(40), Point(45, 0.6)))
    model = trained_on(GEARBOX, tmp_path, two_speeds, 90)
    speeds = sorted(regime.rpm for regime in model.baseline.regimes)
    assert speeds == pytest.approx([888, 1480], rel=0.02)
    slow, fast = (signal(GEARBOX, 15, points=[(0, speed)]) for speed in (0.6, 1))
    readings, events = watch(model, slow, fast)
    assert readings[14].regime != readings[-1].regime
    assert not events


def test_snapshots_that_jump_between_speeds_train_a_quiet_model(watch, tmp_path):
    speeds = np.random.default_rng(0).choice([0.6, 0.8, 1.0], 90)
    shots = [signal(GEARBOX, 1, points=[(0, speed)], seed=i) for i, speed in enumerate(speeds)]
    files = [save(tmp_path / f"{i}.wav", GEARBOX, [shot]) for i, shot in enumerate(shots[:60])]
    model = train(GEARBOX, files)
    assert len(model.baseline.regimes) == 3
    steady = [signal(GEARBOX, 15, points=[(0, speed)]) for speed in (0.6, 0.8, 1.0)]
    assert not call_outs(watch(model, *shots[60:], *steady)[1])


@pytest.mark.parametrize("machine", PLANT, ids=lambda m: m.name)
def test_a_working_life_calls_nobody_out(machine, watch, tmp_path):
    model = trained_on(machine, tmp_path, plant_duty(400, 7, hold=40), 400)
    life = Simulator(machine, plant_duty(900, 8, hold=30), seed=2)
    readings, events = watch(model, life.read(900))
    assert {"running", "stopped", "settling"} <= {reading.state for reading in readings}
    assert not call_outs(events)


def test_a_quieter_machine_is_only_information(model, watch):
    _, events = watch(model, 0.7 * signal(GEARBOX, 150))
    assert [(event.alarm, event.severity) for event in events] == [("change", "info")]


def test_a_change_that_only_the_scorers_can_see_is_no_event(model, watch):
    readings, events = watch(model, 0.85 * signal(GEARBOX, 150))
    assert np.median([reading.scores["cusum"] for reading in readings]) > model.limits()["cusum"]
    assert not events


def test_a_scorer_can_be_an_alarm_of_its_own(model, watch):
    machine = structs.replace(GEARBOX, alarm=AlarmSettings(scorers=("spe",)))
    _, events = watch(model, 0.7 * signal(GEARBOX, 15), machine=machine)
    assert [event.alarm for event in call_outs(events)] == ["spe"]


def test_only_the_chosen_operating_point_is_learned_and_judged(watch, tmp_path):
    machine = structs.replace(WITH_DRIVE, operating_point=OperatingPoint(rpm=(1400, 1550)))
    model = trained_on(machine, tmp_path, Schedule((Point(0), Point(30), Point(33, 0.6))), 60)
    assert len(model.baseline.regimes) == 1
    readings, events = watch(model, signal(machine, 20, GROSS, points=[(0, 0.6)]))
    assert {reading.state for reading in readings} == {"unknown"}
    assert not events


@pytest.mark.parametrize(("mm_s", "expected"), [(2, []), (3.5, ["warning"]), (6, ["danger"])])
def test_iso_zones_need_no_model(mm_s, expected, watch):
    machine = structs.replace(GEARBOX, iso=Iso(2, "rigid"))
    omega = 2 * np.pi * 24.7
    g = mm_s / 1e3 * omega * np.sqrt(2) / 9.80665 * np.sin(omega * np.arange(40960) / 4096)
    _, events = watch(None, g[:, None], machine=machine)
    assert [event.severity for event in events] == expected


def test_a_slow_channel_beside_waveforms_has_its_safety_limit(watch):
    machine = structs.replace(
        GEARBOX, channels=(*GEARBOX.channels, Channel("oil", "°C", role="mean", high=90))
    )
    samples = np.column_stack((signal(GEARBOX, 20)[:, 0], np.repeat([60, 95], 40960)))
    readings, events = watch(None, samples, machine=machine)
    assert readings[0].values["oil"] == 60
    assert [(event.severity, event.evidence["channel"]) for event in events] == [("danger", "oil")]


def test_alarm_state_carries_over_a_restart(model, watch):
    faulty = signal(GEARBOX, 30, GROSS)
    before = Pipeline(GEARBOX, model, 4096, origin="before")
    before.feed(faulty)
    _, events = watch(model, faulty, signal(GEARBOX, 60), alarms=before.active())
    assert [event.event for event in events] == ["clear"]


@pytest.mark.parametrize("seed", range(4))
def test_events_do_not_depend_on_how_the_stream_is_cut(model, watch, seed):
    samples = signal(GEARBOX, 30, structs.replace(GROSS, onset=8))
    whole, events = watch(model, samples)
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(samples), 10 ** (1 + seed % 3)))
    pipeline = Pipeline(GEARBOX, model, 4096, origin="test")
    assert [r for block in np.split(samples, cuts) for r in pipeline.feed(block)] == whole
    assert events


def test_no_window_spans_a_gap_and_time_comes_from_the_sample_count(model):
    samples = signal(GEARBOX, 4)
    pipeline = Pipeline(GEARBOX, model, 4096, origin="test")
    assert [reading.time for reading in pipeline.feed(samples[:6144], 1000.0)] == [1001.0]
    assert len(pipeline.pending()) == 2048
    assert pipeline.feed(samples[6144:9000], 2000.0, gap=True) == []
    assert [reading.time for reading in pipeline.feed(samples[9000:])] == [2001.0, 2002.0]


def tones(seconds, speed=1.0, seed=0):
    """A machine that is not the simulator's: four tones that grow with speed, and noise."""
    time = np.arange(4096 * seconds) / 4096
    lines = sum(np.sin(2 * np.pi * 25 * speed * k * time) / k**0.3 for k in (1, 2, 20, 40))
    noise = np.random.default_rng(seed).standard_normal(len(time))
    return (0.3 * speed**2 * lines + 0.01 * noise)[:, None].astype(np.float32)


def test_a_few_tones_are_enough_to_tell_a_new_speed(watch, tmp_path):
    machine = Machine(name="fan", channels=GEARBOX.channels, sample_rate=4096)
    model = train(machine, [save(tmp_path / "a.wav", machine, [tones(20)])])
    for speed in (0.5, 0.8, 0.9, 1.1, 1.2):
        readings, events = watch(model, tones(15, speed, seed=1))
        assert {reading.state for reading in readings} == {"unseen"}
        assert not call_outs(events)
    both = train(machine, [tmp_path / "a.wav", save(tmp_path / "b.wav", machine, [tones(20, 0.3)])])
    assert [regime.stopped for regime in both.baseline.regimes] == [False, False]


@pytest.mark.parametrize(
    "afterwards",
    [np.zeros_like, lambda x: (20 * x).clip(-1, 1), lambda x: 0.2 * x, lambda x: 0.01 * x],
    ids=["dead sensor", "saturated sensor", "idling", "a neighbour's tones"],
)
def test_an_alarm_does_not_clear_while_the_fault_cannot_be_seen(model, watch, afterwards):
    _, events = watch(model, signal(GEARBOX, 10, GROSS), afterwards(signal(GEARBOX, 60)))
    assert {event.event for event in events if event.alarm == "vibration"} <= {"raise", "update"}
    assert call_outs(events)[0].alarm == "vibration"


def test_stops_between_short_runs_hide_no_fault(model, watch):
    bad, stop = signal(GEARBOX, 4, GROSS), signal(GEARBOX, 4, points=[(0, 0, 0)])
    assert call_outs(watch(model, *[stop[:4096], *np.split(bad, 4)[:3]] * 4)[1])
    assert call_outs(watch(model, np.concatenate([stop, bad] * 15))[1])
    _, events = watch(model, np.concatenate([stop, bad, bad]))
    assert call_outs(events)[0].seconds <= 4 + 5


def test_a_neighbour_does_not_shake_a_stopped_machine_into_alarm(watch, tmp_path):
    model = trained_on(WITH_TACHO, tmp_path)
    samples = signal(WITH_TACHO, 45, points=[(0, 0, 0)])
    samples[:, 0] += 0.2 * np.sin(0.9 * np.arange(len(samples)))
    readings, events = watch(model, samples)
    assert {reading.state for reading in readings} == {"stopped"}
    assert not events
