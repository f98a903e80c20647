"""Faults of pumps, fans, belts, motors and planetary stages, from two synthesisers."""

import numpy as np
import pytest
from msgspec import structs

from gearwarden.models.diagnosis.diagnose import Stretch, diagnose
from gearwarden.models.machine.description import (
    Bearing,
    Belt,
    Channel,
    GearPair,
    Machine,
    Motor,
    Planetary,
    Rotor,
    UserLine,
)
from gearwarden.tools.simulator.schedule import Fault, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from support.faults import names
from support.plants import (
    TYPES,
    Case,
    Plant,
    cases,
    examined,
    from_textbook,
    random_plant,
    simulated,
)

RATE = 12800
BELT = Belt("belt", (160, 250), 1800)


def machine(rpm=1480, channels=(Channel("a", "g"),), **parts):  # noqa: B008
    return Machine("m", channels, sample_rate=RATE, rpm=rpm, **parts)


PUMP = machine(
    2960, motor=Motor(50, 2), rotors=(Rotor("impeller", "pump", 5),), bearings=(Bearing("6309"),)
)
FAN = machine(belts=(BELT,), rotors=(Rotor("wheel", "fan", 12, "belt"),))
MACHINES = {
    "pump": PUMP,
    "inverter pump": structs.replace(PUMP, rpm=None, rpm_range=(1200, 3300)),
    "fan": FAN,
    "reducer": machine(planetaries=(Planetary("stage", 21, 39, 99, 3),)),
    "increaser": machine(300, planetaries=(Planetary("stage", 21, 39, 99, 3, "carrier"),)),
}


def tones(machine, *channels, seconds=8):
    """Each channel is a mapping from Hz to mm/s RMS."""
    t = np.arange(seconds * RATE) / RATE
    x = 0.01 * np.random.default_rng(0).standard_normal((len(channels), t.size))
    for row, lines in zip(x, channels, strict=True):
        for hz, mm_s in lines.items():
            row += mm_s * 1e-3 * 2**0.5 * 2 * np.pi * hz / 9.80665 * np.sin(2 * np.pi * hz * t + hz)
    return diagnose(machine, [Stretch(x.astype(np.float32))], RATE)


@pytest.mark.parametrize("synthesiser", [simulated, from_textbook])
@pytest.mark.parametrize("name", MACHINES)
def test_each_fault_gets_its_own_name_and_health_none(name, synthesiser):
    plant = Plant(MACHINES[name], MACHINES[name].rpm or 2400, 0.02, 0)
    baseline = examined(plant, Case(), synthesiser, seed=0).metrics
    for case in cases(plant.machine):
        expected = [case[:2]] if case.kind else []
        assert names(examined(plant, case, synthesiser, baseline)) == expected, case


@pytest.mark.parametrize("slip", [0.0, 0.015, 0.04, 0.05])
def test_a_fans_speed_is_measured_and_slip_alone_names_nothing(slip):
    plant = Plant(FAN, 1480, slip, 1)
    healthy = examined(plant, Case(), from_textbook)
    assert healthy.metrics["belt.slip_percent"] == pytest.approx(100 * slip, abs=0.1)
    assert not healthy.findings
    unbalanced = examined(plant, Case("unbalance", "belt"), from_textbook)
    assert names(unbalanced) == [("unbalance", "belt")]


def test_parts_behind_a_belt_are_examined_at_their_true_speed():
    geared = machine(
        belts=(BELT,),
        gear_pairs=(GearPair("pair", (23, 57), "belt"),),
        bearings=(Bearing("b", 9, 7.94, 39.04, shaft="belt"),),
    )
    for fault, part in (
        (Fault("gear_local", wheel="driven"), "pair driven wheel"),
        (Fault("outer_race"), "b"),
    ):
        x = Simulator(geared, Schedule(faults=(fault,)), belt_slip=0.04).read(6).T
        assert names(diagnose(geared, [Stretch(x)], RATE)) == [(fault.kind, part)]


@pytest.mark.parametrize("shaft", [49.0, 49.5, 49.75])
def test_twice_the_supply_is_told_from_twice_the_speed(shaft):
    motor = machine(2970, motor=Motor(50, 2))
    sound = {shaft: 1, 2 * shaft: 0.4, 3 * shaft: 0.1, 100.03: 0.2}
    assert names(tones(motor, sound)) == []
    assert names(tones(motor, sound | {100.03: 4})) == [("electrical", "motor")]
    assert names(tones(motor, sound | {2 * shaft: 4})) == [("misalignment", "input")]
    unlisted = structs.replace(motor, motor=None)
    assert names(tones(unlisted, sound | {100.03: 4})) == []


def test_lines_too_close_to_part_get_no_name():
    found = tones(machine(2995, motor=Motor(50, 2)), {49.96: 1, 100: 4, 149.88: 0.2}, seconds=2)
    assert not found.findings


def test_a_line_that_the_user_lists_is_no_fault_of_the_shaft():
    lines = {24.6: 1.5, 49.2: 4, 73.8: 0.3}
    assert names(tones(machine(), lines)) == [("misalignment", "input")]
    assert names(tones(machine(user_lines=(UserLine("lobes", 2),)), lines)) == []


def test_a_push_along_the_shaft_is_misalignment_and_not_unbalance():
    two = machine(channels=(Channel("h", "g"), Channel("z", "g", direction="axial")))
    radial = {24.6: 5, 49.2: 0.4, 73.8: 0.1}
    assert names(tones(two, radial, {24.6: 1})) == [("unbalance", "input")]
    assert names(tones(two, radial, {24.6: 6, 49.2: 1})) == [("misalignment", "input")]


@pytest.mark.parametrize("synthesiser", [simulated, from_textbook])
def test_a_sound_compressor_is_not_misaligned(synthesiser):
    plant = Plant(machine(980, reciprocating=True), 980, 0, 0)
    assert not examined(plant, Case(), synthesiser).findings


def test_a_sensors_gain_and_a_knock_are_not_cavitation():
    healthy = Simulator(PUMP, seed=1).read(4).T
    baseline = diagnose(PUMP, [Stretch(healthy)], RATE).metrics
    knocked = healthy.copy()
    knocked[0, 20000] += 300
    for x in (4 * healthy, knocked):
        found = diagnose(PUMP, [Stretch(x)], RATE, baseline)
        assert "cavitation" not in [finding.fault for finding in found.findings]


def test_a_damaged_bearing_is_not_cavitation_even_if_it_is_not_listed():
    bare = structs.replace(PUMP, bearings=())
    baseline = diagnose(bare, [Stretch(Simulator(PUMP).read(4).T)], RATE).metrics
    for kind in ("outer_race", "inner_race", "rolling_element", "cage"):
        x = Simulator(PUMP, Schedule(faults=(Fault(kind, severity=1),))).read(4).T
        found = diagnose(bare, [Stretch(x)], RATE, baseline)
        assert "cavitation" not in [finding.fault for finding in found.findings]


def test_no_signal_however_odd_breaks_an_examiner():
    rng = np.random.default_rng(0)
    for seed in range(24):
        plant = random_plant(TYPES[seed % len(TYPES)], seed, tacho=seed % 5 == 0)
        rate = float(rng.choice([200, 1000, 4096, 12800]))
        units = rng.choice(["g", "mm/s", "um", "Pa", "A", ""], 2).tolist()
        channels = [structs.replace(c, unit=units[c.name == "a"]) for c in plant.machine.channels]
        odd = structs.replace(plant.machine, sample_rate=rate, channels=tuple(channels))
        rows, baseline = odd.indices("waveform"), None
        for _ in range(3):
            x = Simulator(plant.machine, rate=rate, seed=seed).read(rng.choice([0.2, 0.7, 3])).T
            x = x[rows] * np.float32(rng.choice([0, 1e-12, 1, 1, 1, 1e9]))
            x[0, 5] = rng.choice([x[0, 5], x[0, 5], np.nan])
            turns = np.arange(x.shape[1]) / rate * plant.rpm / 60 if odd.indices("tacho") else None
            found = diagnose(odd, [Stretch(x, None, turns)] * rng.integers(1, 3), rate, baseline)
            baseline = found.metrics
            assert np.isfinite([*found.strengths.values(), *baseline.values()]).all()


@pytest.mark.parametrize("noise", [0.01, 0.0001])
def test_sharply_passing_planets_are_no_damaged_ring(noise):
    t = np.arange(6 * RATE) / RATE
    carrier = 24.6 * 21 / 120 * t
    x = noise * np.random.default_rng(0).standard_normal(t.size)
    x += 0.02 * np.cos(2 * np.pi * 24.6 * t) + 0.01 * np.cos(2 * np.pi * 49.2 * t)
    for planet in range(3):
        near = np.exp(-8 * np.abs((carrier + planet / 3) % 1 - 0.5))
        x += near * (
            0.2 * np.cos(2 * np.pi * 99 * carrier) + 0.1 * np.cos(4 * np.pi * 99 * carrier)
        )
    found = diagnose(MACHINES["reducer"], [Stretch(x[None].astype(np.float32))], RATE)
    assert found.rpm and not found.findings


def test_a_few_harmonics_that_a_resonance_lifts_get_no_name():
    sizes = (2.0, 1.8, 1.2, 0.8, 2.0, 0.4, 0.4, 0.1, 0.1, 0.1)
    assert not tones(machine(), {24.6 * k: size for k, size in enumerate(sizes, 1)}).findings
