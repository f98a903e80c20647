"""Which cursors a fault switches on, and where they stand."""

import pytest

from gearwarden.models.machine.description import parse_machine
from gearwarden.models.machine.lines import PartFault
from gearwarden.models.spectra import Spectrum
from gearwarden.tools.charts.cursors import cursor_families

MACHINE = parse_machine(
    """
name = "fan"
rpm = 1500
channel = [{ name = "a", unit = "g" }]
motor = { supply_hz = 50, poles = 4 }
belt = [{ name = "belt", pulleys = [160, 250], length = 1800 }]
rotor = [{ name = "wheel", kind = "fan", shaft = "belt", blades = 12 }]
gear_pair = [{ name = "pair", teeth = [23, 67] }]
planetary = [{ name = "stage", sun = 21, planet = 39, ring = 99, planets = 3 }]
bearing = [{ name = "6205", elements = 9, element_diameter = 7.94, pitch_diameter = 39.04 }]
""",
    "fan.toml",
)


def switched_on(suspect, envelope, peak_hz=1e6):
    spectrum = Spectrum(1, [peak_hz], [1], 1000, 0, 1, b"")
    families = cursor_families(MACHINE, 1500, "a", spectrum, suspect, envelope=envelope)
    return {family.name: [hz for hz, _ in family.lines] for family in families if family.on}


@pytest.mark.parametrize(
    ("fault", "part", "envelope", "names"),
    [
        ("unbalance", "belt", False, {"belt shaft"}),
        ("vane_pass", "wheel", False, {"wheel blade pass"}),
        ("belt", "belt", False, {"belt rate"}),
        ("electrical", "motor", False, {"supply", "twice supply"}),
        ("gear_distributed", "pair", False, {"pair mesh"}),
        ("gear_local", "pair driven wheel", True, {"pair shaft"}),
        (
            "gear_local",
            "stage sun",
            False,
            {"stage mesh", "stage sun tooth", "sidebands, stage sun"},
        ),
        ("outer_race", "6309 or 6205", True, {"6205 outer race"}),
        ("inner_race", "6205", True, {"6205 inner race", "sidebands, 6205 inner race"}),
    ],
)
def test_the_blamed_parts_cursors_are_on(fault, part, envelope, names):
    assert set(switched_on(PartFault(fault, part), envelope)) == names


def test_a_cursor_behind_a_belt_follows_the_slip():
    slipping = 0.97 * 25 * 160 / 250 * 12
    (lines,) = switched_on(PartFault("vane_pass", "wheel"), False, slipping).values()
    assert lines[:2] == pytest.approx([slipping, 2 * slipping])
