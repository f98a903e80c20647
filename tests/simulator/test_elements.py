"""Simulated pumps, belts, planetary stages, motors and neighbours, against textbook frequencies."""

import numpy as np
import pytest
from scipy import signal, stats

from gearwarden.models.errors import InputError
from gearwarden.tools.simulator.schedule import (
    Fault,
    Neighbour,
    Point,
    Schedule,
    duty_speeds,
    plant_duty,
)
from gearwarden.tools.simulator.simulator import Simulator
from support.simulated import channel, machine_from

RATE = 12800
MOTOR = "[motor]\nsupply_hz = 50\npoles = 4\n"
PUMP = '[[rotor]]\nname = "impeller"\nkind = "pump"\nblades = 7\n'
BELT = '[[belt]]\nname = "belt"\npulleys = [160, 250]\nlength = 1800\n'
PLANETARY = '[[planetary]]\nname = "stage"\nsun = 20\nplanet = 40\nring = 100\nplanets = 3\n'
PHASES = "".join(channel(name, "A") for name in "uvw")


def machine(parts, rpm=1470, channels=channel("a", "m/s^2")):  # noqa: B008
    return machine_from(f'name = "m"\nsample_rate = {RATE}\nrpm = {rpm}\n{parts}{channels}')


def signals(machine, *faults, point=(0,), seconds=8, **options):
    schedule = Schedule((Point(*point),), faults)
    return Simulator(machine, schedule, wander=0, **options).read(seconds).T.astype(np.float64)


def amplitudes(x):
    taper = signal.windows.hann(len(x))
    return np.fft.rfftfreq(4 * len(x), 1 / RATE), np.abs(np.fft.rfft(x * taper, 4 * len(x)))


def peak(x, low, high):
    hz, sizes = amplitudes(x)
    inside = (hz > low) & (hz < high)
    return hz[inside][sizes[inside].argmax()]


def size(x, at, reach=0.2):
    hz, sizes = amplitudes(x)
    return sizes[abs(hz - at) < reach].max()


def test_vane_pass_is_a_line_and_cavitation_is_not():
    pump = machine(PUMP)
    (sound,), (forced,), (boiling,) = (
        signals(pump, *faults) for faults in ((), [Fault("vane_pass")], [Fault("cavitation")])
    )
    assert peak(forced, 30, 300) == pytest.approx(7 * 24.5, abs=0.05)
    assert size(forced, 171.5) > 5 * size(sound, 171.5)
    assert boiling.std() > 3 * sound.std()
    assert stats.kurtosis(boiling, fisher=False) < 4


def test_a_belt_slips_and_a_worn_one_beats_at_twice_its_rate():
    fan = machine(BELT)
    (x,) = signals(fan, Fault("unbalance", "belt"), belt_slip=0.03)
    assert peak(x, 5, 100) == pytest.approx(24.5 * 0.64 * 0.97, abs=0.03)
    (x,) = signals(fan, Fault("belt"), belt_slip=0)
    assert peak(x, 5, 20) == pytest.approx(2 * 24.5 * np.pi * 160 / 1800, rel=0.01)


@pytest.mark.parametrize(("wheel", "per_carrier_turn"), [("sun", 15), ("planet", 5), ("ring", 3)])
def test_a_planetary_tooth_strikes_at_its_rate(wheel, per_carrier_turn):
    (x,) = signals(machine(PLANETARY), Fault("gear_local", wheel=wheel, severity=1))
    ringing = signal.sosfilt(signal.butter(4, 2700, "high", fs=RATE, output="sos"), x)
    rate = per_carrier_turn * 24.5 / 6
    assert peak(abs(ringing), 0.3 * rate, 1.6 * rate) == pytest.approx(rate, abs=0.05)


def test_planets_cancel_all_but_the_multiples_of_their_passing():
    (x,) = signals(machine(PLANETARY))
    assert peak(x, 380, 440) == pytest.approx(99 * 24.5 / 6, abs=0.05)  # the mesh is at 100


def test_on_the_mains_load_slows_the_rotor_and_not_the_hum():
    for load, shaft in ((1, 24.5), (0.5, 24.75)):
        (x,) = signals(machine(MOTOR), Fault("electrical"), point=(0, 1, load))
        assert peak(x, 80, 120) == pytest.approx(100, abs=0.15)
        assert peak(x, 20, 30) == pytest.approx(shaft, abs=0.05)


def test_an_inverters_sidebands_stay_about_its_carrier():
    driven = machine(MOTOR, rpm=[600, 1500])
    for share in (1, 0.5):
        (x,) = signals(driven, point=(0, share), carrier_hz=4000)
        supply = 2 * 25 * share + 1.02  # the slip is the same in Hz at any speed
        assert peak(x, 4010, 4000 + 1.5 * supply) == pytest.approx(4000 + supply, abs=0.1)
        assert peak(x, 4000 - 4 * supply, 3999 - 2.5 * supply) == pytest.approx(
            4000 - 3 * supply, abs=0.2
        )


def test_broken_bars_put_sidebands_at_twice_the_slip():
    clamped = machine(MOTOR, channels=PHASES)
    for faults, decibels in (((), -60), ([Fault("rotor_bar", severity=1)], -28)):
        x = signals(clamped, *faults)[0]
        assert x.std() == pytest.approx(15, rel=0.03)
        assert 20 * np.log10(size(x, 48) / size(x, 50)) == pytest.approx(decibels, abs=3)


@pytest.mark.parametrize("phase", [0, 1, 2])
def test_a_shorted_phase_draws_the_most(phase):
    clamped = machine(MOTOR, channels=PHASES)
    x = signals(clamped, Fault("stator_winding", "uvw"[phase]), seconds=1)
    assert x.std(axis=1).argmax() == phase
    assert x.sum(axis=0).std() < 0.4  # nothing leaves by the star point


def test_a_stopped_machine_feels_its_neighbour():
    pump = machine(PUMP, channels=channel("a", "m/s^2") + channel("on", "", "run"))
    schedule = Schedule((Point(0, 0),), neighbours=(Neighbour(2950, runs=((4, 60),)),))
    x, on = Simulator(pump, schedule).read(12).T
    assert x[8 * RATE :].std() > 3 * x[: 4 * RATE].std()
    assert peak(x[8 * RATE :], 20, 80) == pytest.approx(2950 / 60, abs=0.1)
    assert not on.any()


def test_a_standby_machine_mostly_waits_while_its_neighbour_runs():
    pump = machine(MOTOR)
    life = plant_duty(1e6, speeds=duty_speeds(pump), neighbour=Neighbour(1470), standby=True)
    times, speeds = np.array([(point.time, point.speed) for point in life.points]).T
    stops = np.array(life.neighbours[0].runs[:-1])
    assert np.ptp(stops, axis=1).sum() > 0.6e6
    assert not np.interp(stops.mean(axis=1), times, speeds).any()


def test_a_crank_shakes_at_twice_its_speed_and_misalignment_along_the_shaft():
    (x,) = signals(machine("reciprocating = true\n"))
    assert size(x, 49) > size(x, 24.5)
    two = machine("", channels=channel("h", "g") + channel("z", "g", more='direction = "axial"'))
    for kind, low, high in (("unbalance", 0, 0.4), ("misalignment", 0.6, 3)):
        radial, axial = signals(two, Fault(kind, severity=1))
        assert low < size(axial, 24.5) / size(radial, 24.5) < high


@pytest.mark.parametrize(
    ("kind", "needs"),
    [("cavitation", "rotor"), ("belt", "belt"), ("electrical", "motor"), ("vane_pass", "blades")],
)
def test_a_fault_needs_its_part(kind, needs):
    with pytest.raises(InputError, match=needs):
        signals(machine(""), Fault(kind))
