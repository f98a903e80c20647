"""Motors on current clamps, through training and the pipeline."""

import numpy as np
import pytest
from msgspec import structs

from gearwarden.models.bundle.file import decode_bundle, encode_bundle
from gearwarden.models.decision.verdict import give_verdict
from gearwarden.models.machine.description import parse_machine
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.training.summary import describe
from gearwarden.tools.training.train import train
from tests.support.motors import PHASES, Motor

MOTOR = Motor(rate=2000, gains=(1.05, 0.93, 1.0), supply_unbalance=0.01j)


def trained(folder, motor=MOTOR, machine=None, samples=None, **options):
    samples = motor.record(30) if samples is None else samples
    path = motor.save(folder / "healthy.wav", samples)
    return train(machine or motor.machine(), [path], **options)


def play(model, *recordings, machine=None):
    """The last reading, the events that call someone out or end that, and the verdict."""
    machine = machine or model.machine
    pipeline = Pipeline(machine, model, machine.sample_rate, origin="test")
    readings = [reading for samples in recordings for reading in pipeline.feed(samples)]
    events = [e for reading in readings for e in reading.events if e.severity != "info"]
    return readings[-1], events, give_verdict(readings[-1], pipeline.active()).standing


def named(events):
    return [(e.alarm, e.evidence["fault"], e.evidence.get("part")) for e in events]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return decode_bundle(encode_bundle(trained(tmp_path_factory.mktemp("motor"))), "model")


@pytest.mark.parametrize(
    "change",
    [{}, {"load": 1.2}, {"load": 0.1}, {"speed": 0.5}, {"speed": 1.3}, {"reverse": True}],
    ids=str,
)
def test_another_duty_is_healthy(model, change):
    motor = MOTOR.but(**change)
    reading, events, standing = play(model, motor.record(25, 1))
    assert (events, standing) == ([], "healthy")
    assert reading.values["supply_hz"] == pytest.approx(50 * motor.speed, abs=0.1)
    assert reading.rpm == pytest.approx(motor.rpm, rel=0.002)


@pytest.mark.parametrize("phase", range(3))
@pytest.mark.parametrize("load", [0.1, 0.8, 1.1])
def test_a_short_is_named_with_its_phase(model, phase, load):
    _, events, _ = play(model, MOTOR.but(short=0.14, shorted=phase, load=load).record(10, 1))
    assert named(events) == [("vibration", "stator_winding", PHASES[phase])]
    assert "unbalanced supply" in events[0].message
    assert "ibration" not in events[0].message


def test_an_alarm_outlasts_a_stop_and_clears_after_the_repair(model):
    short, stop = MOTOR.but(short=0.35).record(10), np.zeros((60_000, 3), np.float32)
    reading, events, standing = play(model, short, stop)
    assert (reading.state, standing, len(events)) == ("stopped", "danger", 1)
    _, events, standing = play(model, short, stop, MOTOR.record(40))
    assert (events[-1].event, standing) == ("clear", "healthy")


def test_broken_bars_do_not_heal_at_a_light_load(model):
    broken = MOTOR.but(bars_db=-38).record(20)
    reading, events, _ = play(model, broken)
    assert named(events) == [("vibration", "rotor_bar", "motor")]
    assert reading.values["pole_pass_db"] == pytest.approx(-38, abs=1)
    assert play(model, broken, MOTOR.but(load=0.2).record(40))[2] == "warning"
    assert play(model, broken, MOTOR.record(50))[2] == "healthy"


def test_a_swinging_load_is_no_broken_bar(model):
    assert play(model, MOTOR.but(swing=(3.1, 0.05)).record(30))[1:] == ([], "healthy")


@pytest.mark.parametrize("phase", range(3))
@pytest.mark.parametrize("gain", [0.0, 0.02, 0.5, 0.8, np.nan])
def test_a_bad_clamp_is_a_sensor_alarm(model, phase, gain):
    samples = MOTOR.record(12, 1)
    samples[:, phase] *= gain
    _, events, standing = play(model, samples)
    assert ([e.alarm for e in events], standing) == ([f"sensor.{PHASES[phase]}"], "not_judged")


def test_a_lost_phase_is_a_danger(model):
    _, events, standing = play(model, MOTOR.but(open_phase=1).record(10))
    assert (named(events), standing) == ([("vibration", "electrical", "motor")], "danger")


def test_noise_in_place_of_the_supply_is_not_judged(model):
    noise = 15 * np.random.default_rng(0).standard_normal((20_000, 3), np.float32)
    assert play(model, noise)[1:] == ([], "not_judged")


def test_a_start_is_no_fault(model):
    stop, inrush = MOTOR.but(amperes=0.01).record(5), MOTOR.but(load=38, bars_db=-30).record(3)
    assert play(model, stop)[2] == "stopped"
    assert play(model, stop, inrush, MOTOR.record(15))[1:] == ([], "healthy")


def test_voltages_tell_the_supply_from_a_short(tmp_path):
    motor = MOTOR.but(voltages=True)
    model = trained(tmp_path, motor)
    for angle in range(6):
        unbalanced = motor.but(supply_unbalance=0.03 * np.exp(1j * angle))
        assert play(model, unbalanced.record(10))[1] == []
    _, events, _ = play(model, motor.but(short=0.05, shorted=2).record(10))
    assert named(events) == [("vibration", "stator_winding", "w")]
    assert "do not explain" in events[0].message


def test_extending_teaches_another_supply(model, tmp_path):
    other = MOTOR.but(supply_unbalance=-0.012j)
    assert play(model, other.record(10, 1))[1]
    extended = trained(tmp_path, other, extend=model)
    assert "shorted turns" in describe(extended)[0]  # only a person can know that it is not
    for motor in (MOTOR, other):
        assert play(extended, motor.record(10, 1))[1:] == ([], "healthy")


def test_one_clamp_watches_the_rotor(tmp_path):
    model = trained(tmp_path, machine=MOTOR.machine(clamps=1), samples=MOTOR.record(30)[:, :1])
    assert any(line.startswith("Stator: not watched") for line in describe(model))
    assert play(model, MOTOR.record(2)[:, :1])[2] == "not_judged"
    assert play(model, MOTOR.but(load=1.2).record(10)[:, :1])[1:] == ([], "healthy")
    _, events, _ = play(model, MOTOR.but(bars_db=-35).record(20)[:, :1])
    assert named(events) == [("vibration", "rotor_bar", "motor")]


def test_a_direct_current_is_a_plain_waveform(tmp_path):
    random = np.random.default_rng(0)
    ripple = np.sin(2 * np.pi * 300 * np.arange(60_000) / MOTOR.rate)[:, None]
    ripple = (ripple + 0.2 * random.standard_normal(ripple.shape)).astype(np.float32)
    model = trained(tmp_path, machine=MOTOR.machine(clamps=1), samples=20 + ripple)
    assert model.current is None
    assert play(model, 20 + ripple)[2] == "healthy"
    assert play(model, 20 + 8 * ripple)[2] == "warning"


def test_currents_beside_an_accelerometer(tmp_path):
    machine = parse_machine(MOTOR.machine_text() + '[[channel]]\nname = "x"\nunit = "g"\n', "m")

    def both(motor, seconds, shaking=1.0):
        random, t = np.random.default_rng(seconds), np.arange(seconds * motor.rate) / motor.rate
        x = 0.05 * np.sin(2 * np.pi * 171 * t) + 0.02 * random.standard_normal(len(t))
        return np.column_stack((motor.record(seconds, 2), shaking * x)).astype(np.float32)

    model = trained(tmp_path, machine=machine, samples=both(MOTOR, 30))
    for load in (0.2, 0.8, 1.3):
        assert play(model, both(MOTOR.but(load=load), 25))[1:] == ([], "healthy")
    _, events, _ = play(model, both(MOTOR.but(short=0.12, shorted=1), 10))
    assert named(events) == [("vibration", "stator_winding", "v")]
    assert [e.evidence["channel"] for e in play(model, both(MOTOR, 20, 8.0))[1]] == ["x"]
    _, events, standing = play(model, both(MOTOR.but(amperes=0), 40))
    assert ({e.kind for e in events}, standing) == ({"sensor"}, "not_judged")


def test_training_on_a_damaged_motor_warns(tmp_path):
    assert "rotor" in describe(trained(tmp_path, MOTOR.but(bars_db=-33)))[0]


def test_training_leaves_out_stops_and_starts(tmp_path):
    hum, inrush = MOTOR.but(amperes=0.3).record(100), MOTOR.but(load=38).record(2)
    model = trained(tmp_path, samples=np.vstack((hum, inrush, MOTOR.record(40))))
    assert model.current.amperes() == pytest.approx((17, 17), abs=1.5)
    assert play(model, hum[:20_000])[2] == "stopped"


@pytest.mark.parametrize("phase", range(3))
def test_a_reversed_motor_is_still_judged(model, phase):
    samples = MOTOR.but(reverse=True, short=0.25, shorted=phase).record(10)
    assert named(play(model, samples)[1]) == [("vibration", "stator_winding", PHASES[phase])]
    samples = MOTOR.but(reverse=True).record(10)
    samples[:, phase] *= 0.5
    assert {e.kind for e in play(model, samples)[1]} == {"sensor"}


def test_exchanged_leads_are_no_fault(model):
    assert play(model, MOTOR.record(10)[:, [0, 2, 1]].copy())[1:] == ([], "healthy")


@pytest.mark.parametrize("window", [0.1, 0.25, 5])
def test_any_window_will_do(tmp_path, window):
    machine = MOTOR.machine(f"window = {window}")
    model = trained(tmp_path, machine=machine, samples=MOTOR.record(max(20, 12 * window)))
    assert play(model, MOTOR.record(20, 1))[1:] == ([], "healthy")
    _, events, _ = play(model, MOTOR.but(short=0.12, bars_db=-36).record(25))
    assert {fault for _, fault, _ in named(events)} == {"stator_winding", "rotor_bar"}


def test_a_slow_inverter_is_judged(model):
    reading, events, standing = play(model, MOTOR.but(speed=0.12, load=0.4).record(20))
    assert (events, standing) == ([], "healthy")
    assert reading.values["supply_hz"] == pytest.approx(6, abs=0.1)


def pulsed(other, on, period, seconds=60):
    """The usual motor, but `other` for `on` seconds in every `period`."""
    phase = (np.arange(seconds * MOTOR.rate) / MOTOR.rate + 0.3) % period
    return np.where(phase[:, None] < on, other.record(seconds), MOTOR.record(seconds))


def test_a_short_that_comes_and_goes_is_named_and_a_dip_of_the_mains_is_not(model):
    _, events, _ = play(model, pulsed(MOTOR.but(short=0.12), 1.6, 4))
    assert named(events) == [("vibration", "stator_winding", "u")]
    assert play(model, pulsed(MOTOR.but(supply_unbalance=0.04), 0.5, 5))[1] == []


@pytest.mark.parametrize(("on", "period"), [(0.4, 7), (1, 5), (3, 6), (9, 20)])
def test_steps_of_load_are_no_fault(model, on, period):
    for load in (0.3, 0.9):
        assert play(model, pulsed(MOTOR.but(load=load), on, period))[1] == []


def test_a_clamp_that_is_learned_again_is_not_held_against_the_old_one(model):
    pipeline = Pipeline(model.machine, model, MOTOR.rate, origin="test", relearning=["v"])
    readings = pipeline.feed(MOTOR.but(gains=(1.05, 1.2, 1.0)).record(10))
    assert (pipeline.active(), readings[-1].health) == ([], None)


def test_a_model_that_learned_plain_waveforms_still_names_gross_faults(model):
    released = structs.replace(model, current=None)
    assert play(released, MOTOR.record(20, 1))[1:] == ([], "healthy")
    _, events, _ = play(released, MOTOR.but(short=0.3, shorted=2).record(20))
    assert named(events)[-1] == ("vibration", "stator_winding", "w")


def test_with_no_model_only_gross_faults_are_named():
    machine = MOTOR.machine()
    assert play(None, MOTOR.record(20), machine=machine)[1:] == ([], "not_judged")
    _, events, _ = play(None, MOTOR.but(short=0.4).record(20), machine=machine)
    assert named(events) == [("vibration", "stator_winding", "u")]
