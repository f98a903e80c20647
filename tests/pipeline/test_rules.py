"""Each rule of the decision alone, on evidence written out by hand."""

import numpy as np
import pytest
from msgspec.structs import replace

from gearwarden.models.decision.decide import Memory, decide
from gearwarden.models.decision.evidence import ChannelRise, Defect, Departure, Evidence, Rise
from gearwarden.models.decision.limits import Bound, Breach
from gearwarden.models.decision.policy import POLICY
from gearwarden.models.diagnosis.results import Finding
from gearwarden.models.state.operation import Operation
from gearwarden.models.vibration.growth import Growth

RUNNING, STOPPED, SETTLING = Operation("running", 0), Operation("stopped"), Operation("settling")
UNKNOWN, OUTSIDE = Operation("unknown"), Operation.outside(900)
GUESSED = Operation("stopped", guessed=True)
ALARMED = Memory(frozenset([0]), frozenset(["a"]), learned=True, called_out=True)


def defect(fault, **history):
    return Defect(Finding(fault, "part", "a", 20, "", "", f"{fault}:part"), **history)


def risen(band_db=0, overall_db=0, *faults, steps=5, operation=RUNNING, **signs):
    rise = Rise([ChannelRise("a", band_db, overall_db, **signs)], steps)
    defects = [defect(fault) for fault in faults]
    return Evidence(operation=operation, compared=True, rise=rise, defects=defects, diagnosed=True)


def decided(evidence, memory=Memory()):  # noqa: B008
    return decide(evidence, memory, POLICY)


@pytest.mark.parametrize(("evidence", "severity", "rule"), [
    (risen(), None, "clear"),
    (risen(15, 4), None, "clear"),
    (risen(19), "warning", "lone_band"),
    (risen(24, slight_db=12), None, "clear"),
    (risen(9, 8), "warning", "overall_level"),
    (risen(1, 0, "outer_race"), "info", "early_sign"),
    (risen(3, 0, "outer_race"), "warning", "explained"),
    (risen(9, 0, "outer_race", usual_db=-2), "info", "early_sign"),  # running in
    (risen(3, 0, "unbalance", usual_db=-2), "warning", "explained"),
    (risen(7, impacts=1.2), "warning", "impacts"),
    (risen(7, impacts=1.2, usual_db=-2), None, "clear"),
    (risen(8, growing=True), "warning", "growing"),
    (risen(5, -6, reshaped=True), "warning", "reshaped"),
    (risen(30, 20, negligible=True), "info", "overall_level"),
    (risen(30, 20, "outer_race"), "danger", "explained"),
    (risen(30, 20, "vane_pass", mm_s=0.65), "warning", "explained"),
    (risen(30, 20, "cavitation", impacts=3), "warning", "explained"),
    (risen(30, 20, "unbalance", mm_s=9), "danger", "explained"),
    (risen(30, 20, impacts=3), "danger", "impacts"),
])  # fmt: skip
def test_how_a_rise_is_weighed(evidence, severity, rule):
    decision = decided(evidence)
    assert (decision.severity, decision.rule) == (severity, rule)
    assert (decision.health < 50) == (severity in ("warning", "danger"))
    assert (decision.health <= 10) == (severity == "danger")
    assert decision.limit == (POLICY.danger_db if severity == "danger" else POLICY.warning_db)


def test_a_knock_counts_for_nothing():
    assert decided(risen(30, 20)).weight == POLICY.most_weight
    assert decided(risen(30, 20, steps=2)).weight == 0
    assert decided(risen(30, 20, fallen_since_db=25)).weight == 0


@pytest.mark.parametrize(("rule", "acts_in"), [
    ("high", [RUNNING, STOPPED, GUESSED, SETTLING, UNKNOWN, OUTSIDE]),
    ("analyst_limit", [RUNNING, STOPPED, GUESSED, SETTLING, UNKNOWN, OUTSIDE]),
    ("iso_zone", [RUNNING, GUESSED, UNKNOWN, OUTSIDE]),
    ("low", [RUNNING, OUTSIDE]),
])  # fmt: skip
def test_the_exceptions_to_protection(rule, acts_in):
    breaches = [Breach(Bound(rule, "a", "", "", 5, "danger"), 9)]
    for operation in (RUNNING, STOPPED, GUESSED, SETTLING, UNKNOWN, OUTSIDE):
        evidence = Evidence(operation=operation, breaches=breaches)
        assert (decided(evidence).rule == rule) == (operation in acts_in)
    assert not decided(Evidence(operation=SETTLING, breaches=breaches, drives={"a"})).severity


@pytest.mark.parametrize(("evidence", "calm"), [
    (risen(), 1),
    (risen(operation=Operation("running", 1)), POLICY.other_regime_calm),
    (risen(usual_db=-10), 0),
    (risen(14), 0),
    (replace(risen(), unsound={"a"}), 0),
    (Evidence(operation=RUNNING), 0),  # the model is gone
    (Evidence(operation=STOPPED, compared=True), 0),
    (Evidence(operation=SETTLING), 0),
])  # fmt: skip
def test_an_alarm_clears_only_where_its_cause_could_be_seen(evidence, calm):
    assert decided(evidence, ALARMED).calm == calm


def test_a_name_that_drops_out_does_not_clear_the_rise_that_it_explained():
    memory = replace(decided(risen(8, 0, "outer_race")).memory, called_out=True)
    assert decided(risen(8), memory).severity == "warning"
    assert decided(risen(2.5), memory).calm == 1


def test_a_slow_value_goes_by_the_same_decision():
    harmful = Evidence(operation=RUNNING, compared=True, departure=Departure("a", True, ""))
    assert decided(harmful).severity == "warning"
    assert decided(replace(harmful, negligible=True)).severity == "info"


@pytest.mark.parametrize(("found", "severity"), [
    (defect("outer_race"), "info"),
    (defect("outer_race", seconds=700), "warning"),
    (defect("outer_race", seconds=700, grown_db=-4), "info"),
    (defect("outer_race", grown_db=7), "warning"),
    (defect("looseness", seconds=700), "info"),
])  # fmt: skip
def test_a_defect_with_no_baseline(found, severity):
    assert decided(Evidence(operation=RUNNING, defects=[found])).severity == severity


@pytest.mark.parametrize(("level_at", "grows"), [
    (lambda hours: 2 * hours, True),
    (lambda hours: hours / 50, True),
    (lambda hours: 6.0 * (hours > 1), False),
    (lambda hours: min(12 * hours, 3), False),
    (lambda hours: -hours, False),
    (lambda hours: np.random.default_rng(int(4 * hours)).normal(), False),
], ids=["over hours", "over weeks", "a step", "a warm-up", "run-in", "duties"])  # fmt: skip
def test_only_lasting_growth_counts(level_at, grows):
    growth, seen = Growth((1, 3)), False
    for minute in range(0, 60 * 150, 2):
        level = level_at(minute / 60)
        growth.add(np.array([[2 * level, 0, level]]), 120)
        seen |= growth.growing[0, 0]
        assert not growth.growing[0, 1]
    assert seen == grows
