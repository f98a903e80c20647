"""A period's readings as one message."""

import csv

import msgspec
import pytest

from gearwarden.agent.monitoring.trends import LineRation, Summary
from gearwarden.agent.protocol.measurements import Trend
from gearwarden.models.events import Reading
from gearwarden.models.machine.description import Bearing, Channel, Machine
from gearwarden.models.measure.trended import line_meanings
from gearwarden.tools.remote.trend_table import write_trend_table

HEADING = {"device": "gw", "machine": "m", "time": "", "clock_synced": True, "store": "", "id": ""}


def trend_of(*readings, lines=None):
    summary = Summary(lines)
    for fields in readings:
        summary.add(Reading(time=None, seconds=0, **fields))
    sent = msgspec.json.encode(Trend(**HEADING, sequence=1, **summary.fields()))
    assert len(sent) < 125_000
    return msgspec.json.decode(sent, type=Trend)


def test_means_leave_stops_out_and_peaks_do_not():
    trend = trend_of(
        {"state": "running", "health": 90, "values": {"winding": 70, "speed": 3}},
        {"state": "unseen", "health": 30, "values": {"winding": 80, "speed": 4}},
        *[{"state": "stopped", "values": {"winding": 135, "speed": 0}}] * 6,
    )
    assert trend.values == {"winding": 75, "speed": 3.5}
    assert trend.extremes() == {"winding": (70, 135), "speed": (3, 4)}
    assert (trend.state, trend.health, trend.lowest_health) == ("running", 60, 30)
    assert (trend.running_share, trend.judged_share) == (0.25, 0.125)


def test_running_with_a_doubt_or_no_model_is_not_judged():
    trend = trend_of({"state": "running", "health": 99, "doubt": "?"}, {"state": "running"})
    assert (trend.running_share, trend.judged_share) == (1, 0)


def test_any_number_of_values_fits_a_packet_and_the_overall_levels_stay():
    channels = [f"{'ö' * 98}{i}" for i in range(64)]
    levels = {f"{c}.{level}": -1.2345e-30 for c in channels for level in ("rms", "velocity_mm_s")}
    lines = {f"{c}.envelope bearing {i} outer race": 1.0 for c in channels for i in range(64)}
    trend = trend_of({"state": "running", "values": lines | levels})
    assert set(levels) < set(trend.values)
    assert trend.left_out == len(lines | levels) - len(trend.values) > 0


def test_a_gateways_files_of_both_releases_make_one_table(tmp_path):
    first = HEADING | {"version": 1, "sequence": 1, "windows": 3, "state": "running"}
    first |= {"time": "2026-03-01T06:05:00.000Z", "values": {"winding": 70}}
    later = trend_of(*({"state": "running", "values": {"winding": x}} for x in (70, 90)))
    (tmp_path / "1.jsonl").write_bytes(msgspec.json.Encoder().encode_lines([first, later]))
    with write_trend_table(tmp_path).open() as file:
        old, new = csv.DictReader(file)
    assert old["time for Excel (UTC)"] == "2026-03-01 06:05:00"
    assert (old["value.winding"], old["highest.winding"]) == ("70.0", "")
    assert (new["value.winding"], new["highest.winding"]) == ("80.0", "90.0")


@pytest.mark.parametrize("bearings", [1, 4, 16])
def test_a_days_trends_keep_to_the_budget_and_lose_no_lines_peak(bearings):
    channels = tuple(Channel(f"motor-{side}", "g") for side in ("de", "nde", "de-x", "de-y"))
    parts = tuple(Bearing(f"b{i}", 9, 7.94, 39.04) for i in range(bearings))
    machine = Machine("pump", channels, rpm=1480, bearings=parts)
    levels = [f"{c.name}.{x}" for c in channels for x in ("rms", "kurtosis", "velocity_mm_s")]
    values, lines = dict.fromkeys([*levels, *line_meanings(machine)], 0.012345), LineRation(machine)
    line = "motor-de.1x input shaft"
    day = [
        trend_of({"state": "running", "values": values | {line: 9.0 * (i == 101)}}, lines=lines)
        for i in range(288)
    ]
    assert sum(len(msgspec.json.encode(trend)) for trend in day) < 950_000
    assert all(set(levels) < set(trend.values) for trend in day)
    peaks = [trend.extremes()[line][1] for trend in day if line in trend.values]
    assert peaks.count(9) == 1 and (len(peaks) == 288) == (bearings == 1)
