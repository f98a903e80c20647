"""The machine file: its forcing lines, what it refuses, and how two of them compare."""

import msgspec
import pytest

from gearwarden.models.errors import InputError
from gearwarden.models.machine.compare import limit_differences, machine_difference
from gearwarden.models.machine.description import Machine, check_machine
from support.simulated import channel, machine_from

MOTOR = "[motor]\nsupply_hz = 50\npoles = 4\n"
BELT = '[[belt]]\nname = "belt"\npulleys = [160, 250]\nlength = 1800\n'
FAN = '[[rotor]]\nname = "wheel"\nkind = "fan"\nshaft = "belt"\nblades = 12\n'
PLANETARY = '[[planetary]]\nname = "stage"\nsun = 21\nplanet = 39\nring = 99\nplanets = 3\n'
PAIR = '[[gear_pair]]\nname = "pair"\nteeth = [19, 47]\n'
BEARING = '[[bearing]]\nname = "b"\n'
LIMIT = '[[limit]]\nunit = "mm/s"\nwarning = 4.5\n'
ISO = '[iso]\ngroup = 2\nsupport = "rigid"\n'


def machine(parts="", rpm=1500, unit="g", top="sample_rate = 8000\n"):
    return machine_from(f'name = "m"\nrpm = {rpm}\n{top}{channel("a", unit)}{parts}')


def hz(machine, rpm=1500, slips=None):
    return {line.name: line.hz(rpm) for line in machine.lines(slips)}


def test_lines_stand_where_the_textbooks_put_them():
    own = '[[line]]\nname = "coupling"\norder = 6\n[[line]]\nname = "next door"\nhz = 37\n'
    assert hz(machine(MOTOR + BELT + FAN + PLANETARY + own)) == pytest.approx(
        {
            "input shaft": 25,
            "belt shaft": 16,
            "belt rate": 6.9813,
            "wheel blade pass": 192,
            "stage shaft": 4.375,
            "stage mesh": 433.125,
            "stage sun tooth": 61.875,
            "stage planet tooth": 11.1058,
            "stage ring tooth": 13.125,
            "supply": 50,
            "twice supply": 100,
            "coupling": 150,
            "next door": 37,
        },
        rel=1e-5,
    )


def test_a_planetary_stage_driven_at_its_carrier_is_the_same_stage_run_backwards():
    forward = hz(machine(PLANETARY))
    backward = hz(machine(PLANETARY + 'input = "carrier"\n'), 60 * forward["stage shaft"])
    assert backward["stage shaft"] == pytest.approx(25)
    for line in ("mesh", "sun tooth", "planet tooth", "ring tooth"):
        assert backward[f"stage {line}"] == pytest.approx(forward[f"stage {line}"])


def test_what_a_belt_drives_is_loose_until_its_slip_is_known():
    geared = machine(PAIR + 'shaft = "belt"\n' + BELT)
    (mesh,) = (line for line in geared.lines() if line.kind == "mesh")
    low, high = mesh.span_hz(1500)
    assert low < 0.95 * 16 * 19 and high > 16 * 19
    assert hz(geared, slips={"belt": 0.03})["pair mesh"] == pytest.approx(0.97 * 16 * 19)
    assert not any(line.tolerance for line in geared.lines({"belt": 0.03}) if line.kind != "belt")


@pytest.mark.parametrize(
    ("rpm", "inverter"), [(1470, False), ([1440, 1495], False), (1200, True), ([560, 1800], True)]
)
def test_the_supply_follows_the_speed_only_on_an_inverter(rpm, inverter):
    driven = machine(MOTOR, rpm)
    assert driven.on_inverter() == inverter
    assert hz(driven, 750)["twice supply"] == (50 if inverter else 100)
    assert (driven.rpm is None) == isinstance(rpm, list)


@pytest.mark.parametrize(
    ("keys", "rates"),
    [
        ("", {}),
        ("orders = { bpfo = 3.05 }", {"outer_race": 3.05}),
        ("orders = { bpfo = 3, bpfi = 5 }", {"outer_race": 3, "inner_race": 5, "cage": 0.375}),
        ("elements = 8\norders = { bpfi = 5 }", {"outer_race": 3, "inner_race": 5, "cage": 0.375}),
    ],
)
def test_a_bearing_has_the_rates_that_follow_from_what_is_given(keys, rates):
    assert machine(BEARING + keys).bearings[0].defect_rates() == rates


def test_a_description_survives_being_stored():
    whole = machine(MOTOR + BELT + FAN + PLANETARY + BEARING + LIMIT, [560, 1800])
    assert msgspec.json.decode(msgspec.json.encode(whole), type=Machine) == whole


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        (
            BELT + FAN.replace('"fan"', '"blower"'),
            "rotor 1, kind: 'blower' is not one of fan, pump",
        ),
        ("[[motor]]\npoles = 4", "single brackets"),
        (FAN, "shaft 'belt' is not one of input"),
        (BELT.replace("1800", "1.8"), "give both in one unit"),
        (BELT + 'shaft = "belt"', "shaft 'belt' is not one of input"),
        (PLANETARY.replace("99", "39"), "need a ring of about 99"),
        (MOTOR.replace("4", "2") + "inverter = false", "cannot turn at the file's rpm"),
        ("[motor]\ninverter = true", "give poles"),
        (BEARING + "elements = 9", "or only a name"),
        ('[[line]]\nname = "x"', "either order or hz"),
        (LIMIT + 'line = "vane pass"', "limit 1: line 'vane pass' is not one of input shaft"),
        (LIMIT + "band = [3000, 5000]", "above half the sample rate"),
        (LIMIT + "band = [0, 1]", "too short"),
        (
            LIMIT + 'line = "input shaft"\nharmonic = 100\n' + LIMIT + "danger = 2",
            "limit 2: warning",
        ),
        (LIMIT + 'channels = ["b"]', "channel 'b' is not one of a"),
        (LIMIT + LIMIT.replace("mm/s", "in/s"), "a already has a limit on overall velocity"),
        (LIMIT.replace("mm/s", "degC"), "no channel can give overall temperature"),
        (LIMIT + 'channels = ["t"]\n' + channel("t", "degC", "mean"), "'t' .degC, mean. cannot"),
        ('[[limit]]\nunit = "g"', "give warning, danger or both"),
        ("[alarm]\nleast_amplitude = 1", "go together"),
        ('[alarm]\nleast_amplitude = 1\nunit = "bar"', "no channel can be measured in 'bar'"),
        (channel("n", "rpm", "speed", "high = 1600"), "do nothing on a speed channel"),
        (channel("on", "", "run", "low = 1"), "do nothing on a run channel"),
        (channel("b", "g", more="low = -2\nhigh = 2"), "never negative"),
        (channel("t", "degC", "mean", "low = 90\nhigh = 10"), "low must be lower"),
    ],
)
def test_what_could_not_act_is_refused_with_the_reason(parts, reason):
    with pytest.raises(InputError, match=reason):
        machine(parts)


def test_zones_need_a_velocity_but_an_older_model_without_one_still_opens():
    with pytest.raises(InputError, match="no channel gives a velocity"):
        machine(ISO, unit="Nm")
    assert machine(ISO, unit="mm/s", top='kind = "telemetry"\n').iso
    stored = msgspec.json.encode(machine(ISO)).replace(b'"g"', b'"Nm"')
    assert msgspec.json.decode(stored, type=Machine).iso


def test_a_band_is_checked_again_once_the_rate_is_known():
    unrated = machine(LIMIT + "band = [3000, 5000]", top="")
    check_machine(unrated, "m", 12800)
    with pytest.raises(InputError, match="4000 Hz"):
        check_machine(unrated, "m", 8000)


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        (machine(PAIR, 1400, "m/s²"), None),
        (machine(PAIR.replace('"pair"', '"renamed"') + BEARING + BELT, unit="m/s^2"), None),
        (machine("", [600, 1480], "m/s2"), None),
        (machine(PAIR, 2950, "m/s^2"), "1500 rpm here, and 2950 rpm there"),
        (machine(PAIR.replace("47", "53"), unit="m/s^2"), "19 and 53 teeth there"),
        (machine(PAIR, unit="g"), "a (g, waveform) there"),
    ],
)
def test_added_parts_and_other_spellings_do_not_make_another_machine(other, difference):
    found = machine_difference(machine(PAIR, unit="m/s^2"), other)
    assert difference in found if difference else found is None


def test_limits_are_compared_by_meaning():
    old = machine("high = 2\n" + LIMIT)
    assert not limit_differences(
        old, machine("high = 2\n" + LIMIT.replace('mm/s"\nwarning = 4.5', 'm/s"\nwarning = 0.0045'))
    )
    assert limit_differences(old, machine(LIMIT.replace("4.5", "3") + ISO)) == [
        "a, high: 2 g becomes none",
        "a, overall velocity, warning: 4.5 mm/s becomes 3 mm/s",
        "ISO class: none becomes group 2, rigid",
    ]
