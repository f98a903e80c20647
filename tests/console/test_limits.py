"""What the Limits form makes of a machine's settings."""

import pytest
from msgspec.structs import replace

from gearwarden.models.machine.description import Limit, check_machine
from gearwarden.tools.console.limits import LimitForm, changed_by
from gearwarden.tools.console.words import limits_in_words
from support.fleet import Reporter

OVERALL = {"Overall velocity": "warning 4.5 mm/s"}


@pytest.mark.parametrize(
    "form, expected",
    [
        ({"unit": "in/s", "danger": 0.3}, {"Overall velocity": "danger 0.3 in/s"}),
        ({"remove": True}, {}),
        ({"unit": "g", "remove": True}, OVERALL),
        (
            {"channel": "a2", "warning": 7, "delay": 60},
            {
                "Overall velocity on a1": "warning 4.5 mm/s",
                "Overall velocity on a2": "warning 7 mm/s, after 60 s",
            },
        ),
        (
            {"what": "band", "low_hz": 10, "high_hz": 100, "danger": 3},
            OVERALL | {"Velocity from 10 to 100 Hz": "danger 3 mm/s"},
        ),
        (
            {"what": "line", "line": "stage1 mesh", "harmonic": 2, "warning": 1},
            OVERALL | {"Velocity at 2 x stage1 mesh": "warning 1 mm/s"},
        ),
        ({"what": "least", "least": 0.5}, OVERALL | {"Least amplitude": "0.5 mm/s"}),
    ],
)
def test_a_change_replaces_the_limit_on_the_same_thing_and_no_other(form, expected):
    machine = replace(Reporter(channels=("a1", "a2")).definition, limits=(Limit("mm/s", 4.5),))
    changed = changed_by(machine, LimitForm(**{"unit": "mm/s", **form}))
    check_machine(changed, "it")
    assert limits_in_words(changed) == expected
