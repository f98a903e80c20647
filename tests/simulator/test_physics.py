"""The simulated signals, analysed with SciPy against textbook frequencies."""

import numpy as np
import pytest
from scipy import signal, stats

from gearwarden.models.errors import InputError
from gearwarden.tools.simulator.schedule import Fault, Knock, Point, Schedule, plant_duty
from gearwarden.tools.simulator.simulator import Simulator
from support.simulated import TWO_STAGES, channel, machine_from

RATE, SHAFT = 12800, 25.0
MIDDLE, MESH = SHAFT * 23 / 57, SHAFT * 23
REDUCER = machine_from(TWO_STAGES)


def vibration(*faults, seconds=12, machine=REDUCER, **options):
    return Simulator(machine, Schedule(faults=faults), **{"wander": 0} | options).read(seconds)


def spectrum(x):
    return signal.welch(x, RATE, nperseg=4 * RATE)


def envelope_spectrum(x):
    band = signal.sosfilt(signal.butter(4, [2700, 4200], "band", fs=RATE, output="sos"), x)
    return spectrum(np.abs(signal.hilbert(band)))


def line_rms(lines, hz):
    return np.sqrt(lines[1][abs(lines[0] - hz) < 0.8].sum() * lines[0][1])


def peak(lines, low, high):
    inside = (lines[0] > low) & (lines[0] < high)
    return lines[0][inside][lines[1][inside].argmax()]


def prominence(lines, hz):
    distance = abs(lines[0] - hz)
    return lines[1][distance < 0.6].max() / np.median(lines[1][distance < 12])


def test_a_healthy_machine_shows_its_meshes_and_no_impacts():
    x = vibration()[:, 0]
    for hz in (SHAFT, MESH, 2 * MESH, MIDDLE * 17):
        assert prominence(spectrum(x), hz) > 20
    assert stats.kurtosis(x, fisher=False) < 3.1
    assert prominence(envelope_spectrum(x), 3.585 * SHAFT) < 5


@pytest.mark.parametrize(
    ("fault", "nominal", "slip_sign", "modulation"),
    [
        (Fault("outer_race"), 3.5848 * SHAFT, -1, None),
        (Fault("inner_race"), 5.4152 * SHAFT, 1, SHAFT),
        (Fault("rolling_element"), 2 * 2.3567 * SHAFT, -1, 0.3983 * SHAFT),
        (Fault("cage"), 0.3983 * SHAFT, 0, None),
        (Fault("inner_race", "middle"), 7.8 * MIDDLE, 1, MIDDLE),
    ],
)
def test_bearing_faults_strike_at_their_rate_less_slip(fault, nominal, slip_sign, modulation):
    lines = envelope_spectrum(vibration(fault)[:, 0])
    found = peak(lines, 0.9 * nominal, 1.1 * nominal)
    assert found == pytest.approx(nominal, rel=0.015, abs=0.15)
    assert prominence(lines, found) > 15
    if slip_sign:
        assert np.sign(found - nominal) == slip_sign
    if modulation:
        assert min(prominence(lines, found + side * modulation) for side in (-1, 1)) > 8


def test_a_bearing_is_loudest_on_its_own_channel():
    machine = machine_from(TWO_STAGES + channel("b", "m/s^2"))
    fault = Fault("outer_race", "middle", 1.0)
    added = vibration(fault, machine=machine) - vibration(machine=machine)
    assert added[:, 0].std() > 1.5 * added[:, 1].std()


@pytest.mark.parametrize(
    ("wheel", "own", "other"), [("driving", SHAFT, MIDDLE), ("driven", MIDDLE, SHAFT)]
)
def test_a_damaged_tooth_spreads_sidebands_of_its_own_wheel(wheel, own, other):
    lines = spectrum(vibration(Fault("gear_local", wheel=wheel))[:, 0])
    for k in (-3, 3):
        assert prominence(lines, MESH + k * own) > 20
        assert prominence(lines, MESH + k * other) < 5


def test_wear_raises_mesh_harmonics_without_impacts():
    worn = vibration(Fault("gear_distributed", "second"))[:, 0]
    before, after = spectrum(vibration()[:, 0]), spectrum(worn)
    assert line_rms(after, 2 * 17 * MIDDLE) > 2 * line_rms(before, 2 * 17 * MIDDLE)
    assert line_rms(after, MESH) == pytest.approx(line_rms(before, MESH), rel=0.02)
    assert stats.kurtosis(worn, fisher=False) < 3.5


def test_shaft_faults_in_velocity():
    machine = machine_from(TWO_STAGES.replace("m/s^2", "mm/s"))

    def orders(kind):
        lines = spectrum(vibration(Fault(kind, severity=1.0), machine=machine)[:, 0])
        return {order: line_rms(lines, order * SHAFT) for order in (1, 1.5, 2, 6)}

    unbalance, misalignment, looseness = map(orders, ("unbalance", "misalignment", "looseness"))
    assert unbalance[1] == pytest.approx(12, rel=0.35)
    assert unbalance[1] > 20 * unbalance[2]
    assert misalignment[2] > 2 * misalignment[1]
    assert min(looseness[6] / unbalance[6], looseness[1.5] / unbalance[1.5]) > 10


def test_units_describe_one_motion():
    in_si, in_g, in_mm_s = (
        spectrum(vibration(machine=machine_from(TWO_STAGES.replace("m/s^2", unit)))[:, 0])
        for unit in ("m/s^2", "g", "mm/s")
    )
    acceleration = line_rms(in_si, MESH)
    assert line_rms(in_g, MESH) * 9.80665 == pytest.approx(acceleration, rel=1e-4)
    assert line_rms(in_mm_s, MESH) * 2e-3 * np.pi * MESH == pytest.approx(acceleration, rel=0.02)


def test_a_line_above_nyquist_does_not_fold_back():
    lines = signal.welch(vibration(rate=1000, seconds=60)[:, 0], 1000, nperseg=4000)
    assert prominence(lines, 1000 - MESH) < 3


def test_a_fault_begins_grows_and_is_repaired():
    fault = Fault("outer_race", severity=1.0, onset=4, growth=4, repaired=10)
    added = (vibration(fault) - vibration()).reshape(12, RATE).std(axis=1)
    assert added[:3].max() == 0
    assert (np.diff(added[3:9]) > 0).all()
    assert added[11] < 1e-4


def test_ramps_stops_and_knocks_reach_every_kind_of_channel():
    machine = machine_from(
        TWO_STAGES
        + channel("tacho", "V", "tacho", "pulses_per_rev = 4")
        + channel("speed", "rpm", "speed")
        + channel("load", "%", "load")
        + channel("torque", "Nm")
        + channel("current", "A", "rms")
    )
    points = Point(2, 1, 1), Point(6, 0.5, 0.4), Point(8, 0.5, 0.4), Point(9, 0, 0)
    x = Simulator(machine, Schedule(points, knocks=(Knock(11.5),))).read(12)
    shake, tacho, speed, load, torque, current = x.T.reshape(6, 12, RATE)

    pulses = np.count_nonzero(np.diff((tacho.ravel() > 2.5).astype(int)) == 1)
    assert pulses / 4 == pytest.approx(SHAFT * (2 + 3 + 1 + 0.25), rel=0.005)
    assert speed[[0, 7, 10]].mean(axis=1) == pytest.approx([1500, 750, 0], abs=5)
    assert load[[0, 7, 10]].mean(axis=1) == pytest.approx([100, 40, 0], abs=2)
    assert torque[[0, 7, 10]].mean(axis=1) == pytest.approx([500, 200, 0], abs=10)
    assert current[0].std() == pytest.approx(15, rel=0.03)
    assert peak(signal.periodogram(shake[7], RATE), 200, 400) == pytest.approx(MESH / 2, abs=2)
    assert shake[10].std() < 0.03 * shake[0].std()
    assert stats.kstest(shake[10] / shake[10].std(), "norm").pvalue > 1e-3
    assert abs(shake[11]).argmax() == pytest.approx(RATE / 2, abs=20)
    assert abs(shake[11]).max() > 5 * abs(shake[0]).max()


def test_speed_wanders_as_much_as_asked():
    machine = machine_from(TWO_STAGES + channel("speed", "rpm", "speed"))
    speed = vibration(machine=machine, rate=200, seconds=2000, wander=0.01)[:, 1]
    assert speed.std() / 1500 == pytest.approx(0.01, rel=0.15)


def test_an_overheating_motor_changes_nothing_but_its_temperature():
    names = {"current": "A", "voltage": "V", "winding": "°C", "humidity": "%"}
    motor = machine_from(
        'name = "motor"\nkind = "telemetry"\n' + "".join(map(channel, names, names.values()))
    )
    healthy = vibration(machine=motor, seconds=7200)
    extra = vibration(Fault("overheating", onset=600), machine=motor, seconds=7200) - healthy
    assert healthy.mean(axis=0) == pytest.approx([15, 396, 67, 45], rel=0.15)
    assert not extra[:, [0, 1, 3]].any()
    assert not extra[:599].any()
    assert extra[[1500, -1], 2] == pytest.approx([22.5 * (1 - 1 / np.e), 22.5], rel=0.03)


def test_the_stream_depends_on_the_seed_and_not_on_the_reads():
    schedule = plant_duty(30, hold=2, faults=(Fault("inner_race"),))
    whole = Simulator(REDUCER, schedule, seed=3).read(12)
    simulator = Simulator(REDUCER, schedule, seed=3)
    pieces = [simulator.read(seconds) for seconds in (0.01, 5, 0, 6.99)]
    assert np.array_equal(np.concatenate(pieces), whole)
    assert not np.array_equal(Simulator(REDUCER, schedule, seed=4).read(12), whole)


def test_skipping_keeps_to_the_schedule():
    simulator = Simulator(REDUCER, Schedule(faults=(Fault("outer_race", onset=1e6),)))
    before = simulator.read(1)
    simulator.skip(1e6)
    assert simulator.seconds == 1e6 + 1
    assert stats.kurtosis(simulator.read(1)[:, 0]) > stats.kurtosis(before[:, 0]) + 1


def test_a_plant_duty_holds_every_kind_of_change():
    day, week = plant_duty(86400, seed=5), plant_duty(7 * 86400, seed=5)
    assert week.points[: len(day.points)] == day.points
    assert {round(point.speed, 1) for point in day.points} == {0, 0.6, 0.8, 1}
    assert len({round(point.load, 1) for point in day.points}) >= 4
    assert day.knocks


def test_an_unknown_part_is_refused():
    with pytest.raises(InputError, match="bearing 'fan' is not one of motor, middle"):
        vibration(Fault("cage", "fan"))
