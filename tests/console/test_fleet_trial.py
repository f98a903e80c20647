"""A short form of tests/long/fleet.py."""

from support.fleet_trial import run_trial


def test_many_gateways_drain_a_backlog_with_no_alarm_lost(tmp_path):
    figures = run_trial(
        tmp_path, gateways=120, steady_seconds=1, backlog_hours=1, history_days=10, probes=1
    )
    assert figures["alarm events sent and stored"] == 3 * 120
