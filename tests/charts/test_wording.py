import pytest

from gearwarden.tools.charts.wording import headline, share


@pytest.mark.parametrize(
    ("evidence", "words"),
    [
        ({"fault": "outer_race", "part": "6205", "rule": "iso_zone"}, "Outer race damage: 6205"),
        ({"fault": "bearing", "part": "unknown"}, "Bearing damage: a1"),
        ({"fault": None, "rule": "high"}, "Over its safety limit: a1"),
        ({"fault": "electrical", "part": "motor", "rule": "current"}, "Lost phase: a1"),
        ({"rule": "overall_level", "unit": "A"}, "Motor current: a1"),
        ({"rule": [1], "unit": "g"}, "Vibration: a1"),
    ],
)
def test_a_headline_says_what_is_wrong_and_where(evidence, words):
    assert headline("vibration", {"channel": "a1", **evidence}) == words


def test_a_share_is_never_rounded_to_none_or_all():
    shares = [share(part, 10_000) for part in (0, 1, 50, 5000, 9999, 10_000)]
    assert shares == ["0%", "under 0.1%", "0.5%", "50%", "99.9%", "100%"]
