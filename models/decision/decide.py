"""The decision: from one moment's evidence to a severity, with the rule and limit that gave it.

Protection holds a person's limits against what is measured. Condition holds the baseline against
it. Sight, the third layer, has already taken out the channels that cannot be believed.
"""

import math
from itertools import pairwise
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from gearwarden.models.decision.evidence import (
    BEARING_FAULTS,
    DAMAGE,
    ChannelRise,
    Defect,
    Evidence,
    Rise,
)
from gearwarden.models.decision.limits import Breach, LimitRule
from gearwarden.models.decision.policy import Policy
from gearwarden.models.decision.verdict import WARNING_HEALTH
from gearwarden.models.events import SEVERITY_LEVEL, Severity
from gearwarden.models.state.operation import Operation

Sign = Literal["explained", "reshaped", "impacts", "growing"]
RiseRule = Literal["overall_level", "lone_band", Sign]
Rule = Literal[LimitRule, RiseRule, "early_sign", "lasting_defect", "departure", "current", "clear"]
Place = int | Literal["stopped", "untrained"]  # a number is a regime

SIGNS: tuple[Sign, ...] = get_args(Sign)
_HEALTH: dict[Severity | None, float] = {None: 100.0, "info": 75.0, "warning": 40.0, "danger": 5.0}
_AT_ONCE = 1e6  # steps
DIAGNOSIS_RULES = ("early_sign", "lasting_defect")


class Memory(Struct, frozen=True):
    """Where an alarm's cause showed. Only there can it be seen to have gone."""

    places: frozenset[Place] = frozenset()
    channels: frozenset[str] = frozenset()
    learned: bool = False  # a baseline showed it
    called_out: bool = False
    signs: frozenset[Sign] = frozenset()  # that made a band's rise count
    duty_db: float = -math.inf  # see Rise
    named: bool = False  # a diagnosis alone showed it


class Decision(Struct, kw_only=True):
    severity: Severity | None = None
    rule: Rule = "clear"
    channel: str | None = None
    value: float | None = None  # what was held against `limit`
    limit: float | None = None
    breach: Breach | None = None
    rise: ChannelRise | None = None
    rise_db: float | None = None  # the score, whichever rule decided
    health: float | None = None
    weight: float = 1.0  # how many steps it counts towards raising,
    calm: float = 0.0  # and towards clearing
    memory: Memory = Memory()


def decide(evidence: Evidence, memory: Memory, policy: Policy) -> Decision:
    condition = _condition(evidence, memory, policy)
    if evidence.symptoms:
        condition = max(_judge_motor(evidence, policy), condition, key=_gravity)
    protection = _protection(evidence)
    decision = condition
    # A limit that is still waiting out its delay must not hold up a learned alarm.
    waiting = protection and not protection.weight and condition.severity
    if protection and not waiting and _level(protection) >= _level(condition):
        decision, protection.rise_db = protection, condition.rise_db
        decision.health = min(_HEALTH[decision.severity], _or_full(condition.health))
        if _level(protection) == _level(condition):
            decision.weight = max(protection.weight, condition.weight)
    elif memory.called_out and decision.health is not None:
        decision.health = min(decision.health, WARNING_HEALTH)  # quiet at idle is not cured
    decision.memory = _remember(memory, evidence, protection, condition, policy)
    if condition.rise_db is None or condition.rise_db < policy.clear_db or not memory.learned:
        decision.calm = _calm(evidence, memory, policy)
    return decision


def _protection(evidence: Evidence) -> Decision | None:
    if not evidence.breaches:
        return None
    applied = [breach for breach in evidence.breaches if not _is_excused(breach, evidence)]
    if not applied:
        return None
    breach = max(applied, key=lambda one: (_is_due(one), SEVERITY_LEVEL[one.bound.severity]))
    bound = breach.bound
    weight = 1.0 if bound.delay is None else _AT_ONCE * _is_due(breach)
    return Decision(
        severity=bound.severity,
        rule=bound.rule,
        channel=bound.channel,
        value=breach.value,
        limit=bound.limit,
        breach=breach,
        weight=weight,
    )


def _is_due(breach: Breach) -> bool:
    return breach.seconds >= (breach.bound.delay or 0)


def _is_excused(breach: Breach, evidence: Evidence) -> bool:
    """The only three exceptions to protection."""
    operation, bound = evidence.operation, breach.bound
    if bound.rule == "low":  # low values are what a stop, a start and a dead sensor look like
        doubtful = bound.channel in evidence.building_up or bound.channel in evidence.unsound
        return doubtful or not operation.running
    if bound.rule == "iso_zone":  # a run-up passes resonances, and a neighbour shakes a standby
        stopped = operation.state == "stopped" and not operation.guessed
        return stopped or operation.state == "settling"
    return operation.state == "settling" and bound.channel in evidence.drives  # inrush


def _condition(evidence: Evidence, memory: Memory, policy: Policy) -> Decision:
    if evidence.rise and evidence.rise.channels:
        return _judge_rise(evidence, evidence.rise, memory, policy)
    if departure := evidence.departure:
        calls = departure.harmful and not evidence.negligible
        severity: Severity = "warning" if calls else "info"
        return Decision(
            severity=severity, rule="departure", channel=departure.channel, health=_HEALTH[severity]
        )
    if evidence.compared:
        return Decision(health=None if evidence.operation.state == "stopped" else 100.0)
    return _judge_defects(evidence, policy)


def _judge_defects(evidence: Evidence, policy: Policy) -> Decision:
    if evidence.defects:
        lasting = next((one for one in evidence.defects if _lasts(one, policy)), None)
        if lasting:
            return Decision(
                severity="warning", rule="lasting_defect", channel=lasting.finding.channel
            )
        channel = evidence.defects[0].finding.channel
        return Decision(severity="info", rule="early_sign", channel=channel)
    return Decision()


def _judge_motor(evidence: Evidence, policy: Policy) -> Decision:
    """On the scale of `rise`, whose warning limit is where the current names a fault."""
    worst = max(evidence.symptoms, key=lambda symptom: symptom.excess_db)
    rise_db = max(0.0, policy.warning_db + worst.excess_db)
    severity: Severity | None = None
    if worst.finding:
        severity = "danger" if rise_db > policy.danger_db else "warning"
    weight = min(policy.most_weight, 1 + max(0.0, worst.excess_db))
    return Decision(
        severity=severity,
        rule="current" if severity else "clear",
        channel=worst.channel,
        value=rise_db,
        limit=policy.danger_db if severity == "danger" else policy.warning_db,
        rise_db=rise_db,
        health=_health(rise_db, severity, policy) if evidence.compared else None,
        weight=weight * worst.lasted * evidence.steps,
    )


def _gravity(decision: Decision) -> tuple[int, float]:
    return _level(decision), decision.rise_db or 0.0


def _lasts(defect: Defect, policy: Policy) -> bool:
    """With no baseline for this duty, time alone tells damage from a bearing that is running in."""
    persists = (
        defect.seconds >= policy.defect_seconds and defect.grown_db > -policy.defect_fading_db
    )
    grows = defect.grown_db >= policy.defect_growth_db
    return defect.is_damage and (persists or grows)


def _judge_rise(evidence: Evidence, rise: Rise, memory: Memory, policy: Policy) -> Decision:
    causes = _causes(evidence, rise, policy)
    explained = bool(causes) or rise.resembles_fault
    held = memory.signs if memory.called_out else frozenset()
    (rise_db, rule), channel = max(
        [(_weigh(one, explained, held, policy), one) for one in rise.channels],
        key=lambda pair: (pair[0][0] > policy.warning_db and not pair[1].negligible, pair[0][0]),
    )
    severity: Severity | None = None
    limit, weight = policy.warning_db, 1.0
    if rise_db > policy.warning_db:
        severity = "info" if channel.negligible else "warning"
        weight = _weight(rise, channel, rise_db, rule == "explained", policy) * evidence.steps
        risky = _is_risk(evidence, channel, causes, policy)
        if rise_db > policy.danger_db and risky and not channel.negligible:
            severity, limit = "danger", policy.danger_db
    elif evidence.defects and (evidence.diagnosed or memory.places):
        severity = "info"
        if not rise.known and (named := _judge_defects(evidence, policy)).severity == "warning":
            return replace(named, health=_HEALTH["warning"], rise_db=rise_db)
    return Decision(
        severity=severity,
        rule=rule if rise_db > policy.warning_db else "early_sign" if severity else "clear",
        channel=channel.channel,
        value=rise_db,
        limit=limit,
        rise=channel,
        rise_db=rise_db,
        health=_health(rise_db, severity, policy),
        weight=weight,
    )


def _weigh(
    rise: ChannelRise, explained: bool, held: frozenset[Sign], policy: Policy
) -> tuple[float, RiseRule]:
    """The score `rise`. What damage explains needs little; the rest must be large, or grow."""
    scores: dict[RiseRule, float] = {
        "overall_level": policy.overall_weight * rise.overall_db,
        "lone_band": policy.lone_band_weight * (rise.band_db - rise.slight_db),
    }
    signs: tuple[tuple[Sign, bool, float], ...] = (
        ("explained", explained, policy.explained_db),
        ("reshaped", rise.reshaped, policy.reshaped_db),
        ("impacts", _has_impacts(rise, policy), policy.impacts_db),
        ("growing", rise.growing, policy.growing_db),
    )
    for sign, shown, bonus in signs:
        if shown or sign in held:  # one that has raised the alarm holds until the rise has gone
            bonus = bonus if shown else min(bonus, policy.held_db)
            # The bonus is at most twice the rise, so that no rise stays no rise.
            scores[sign] = rise.band_db + min(bonus, 2 * rise.band_db)
    rule = max(scores, key=scores.__getitem__)
    return scores[rule], rule


def _has_impacts(rise: ChannelRise, policy: Policy) -> bool:
    return rise.impacts > policy.impacts and rise.usual_db > -policy.running_in_db


def _causes(evidence: Evidence, rise: Rise, policy: Policy) -> set[str]:
    faults: set[str] = {defect.finding.fault for defect in evidence.defects}
    # A bearing that is running in shows its ball-pass lines too, while the machine gets quieter.
    if faults and min(one.usual_db for one in rise.channels) < -policy.running_in_db:
        faults -= BEARING_FAULTS
    return faults


def _is_risk(evidence: Evidence, rise: ChannelRise, causes: set[str], policy: Policy) -> bool:
    """Decibels alone are no danger: a line can grow a hundredfold and still be tiny."""
    unnamed_impacts = (
        rise.impacts > policy.risky_impacts and evidence.diagnosed and not evidence.defects
    )
    return bool(causes & DAMAGE) or unnamed_impacts or rise.mm_s > policy.risky_mm_s


def _weight(
    rise: Rise, channel: ChannelRise, rise_db: float, explained: bool, policy: Policy
) -> float:
    """The larger the rise, the sooner it is believed, if it is still there."""
    if rise.steps < policy.least_steps or channel.fallen_since_db > policy.ended_db:
        return 0.0
    if explained:  # two diagnoses have already taken their time over it
        return policy.most_weight
    return min(policy.most_weight, 1 + (rise_db - policy.warning_db) / 2)


def _health(rise_db: float, severity: Severity | None, policy: Policy) -> float:
    """100 within the healthy range, 50 at the warning limit, 10 at danger, 0 well past it."""
    if rise_db <= 0:
        return 100.0
    danger_db, health = policy.danger_db, 0.0
    corners = (0, 100), (policy.warning_db, WARNING_HEALTH), (danger_db, 10), (danger_db + 6, 0)
    for (low_db, above), (high_db, below) in pairwise(corners):
        if low_db < rise_db <= high_db:
            health = below + (above - below) * (high_db - rise_db) / (high_db - low_db)
    return health if severity == "danger" else max(health, 51.0 if severity == "info" else 11.0)


def _remember(
    memory: Memory,
    evidence: Evidence,
    protection: Decision | None,
    condition: Decision,
    policy: Policy,
) -> Memory:
    if not (protection or condition.severity):
        return memory
    # A median lags. A rise that has just ended says nothing of the regime that follows it.
    ended = condition.rise is not None and condition.rise.fallen_since_db > policy.clear_db
    counts = _level(condition) >= (2 if memory.called_out else 1) and not ended
    shown = [one for one in (protection, condition if counts else None) if one]
    if not shown:
        return memory
    # Heat outlasts the duty that made it, so only the duty that raised the alarm can clear it.
    settled = memory.called_out and memory.places - {"stopped"}
    return Memory(
        places=memory.places if settled else memory.places | _places(evidence.operation),
        channels=memory.channels | {one.channel for one in shown if one.channel},
        learned=memory.learned or (counts and condition.health is not None),
        called_out=memory.called_out,
        signs=memory.signs | {sign for sign in SIGNS if counts and sign == condition.rule},
        duty_db=evidence.rise.duty_db if evidence.rise and not settled else memory.duty_db,
        named=memory.named or condition.rule in DIAGNOSIS_RULES,
    )


def _calm(evidence: Evidence, memory: Memory, policy: Policy) -> float:
    """How much a quiet moment says about the cause having gone."""
    operation, places, rise = evidence.operation, memory.places, evidence.rise
    if operation.state == "settling" or not memory.channels.isdisjoint(evidence.unsound):
        return 0.0
    if memory.learned and not evidence.compared:
        return 0.0
    compared = evidence.compared and (rise is None or rise.known)
    if memory.named and not compared and (evidence.defects or not evidence.diagnosed):
        return 0.0  # only a diagnosis that finds nothing shows it gone
    if not operation.running:
        # A stop cures nothing. Only what showed at rest alone can be seen to go at rest.
        return float(places <= {"stopped"})
    regimes = {place for place in places if isinstance(place, int)}
    shown = [one for one in (rise.channels if rise else ()) if one.channel in memory.channels]
    if any(one.usual_db < -policy.ended_db for one in shown):
        return 0.0  # it idles, or the sensor has come loose
    if not (regimes and evidence.compared):
        return 1.0
    alike = operation.regime in regimes and (operation.state == "running" or "untrained" in places)
    lighter = rise is not None and rise.duty_db < memory.duty_db - policy.lighter_db
    return 1.0 if alike else 0.0 if lighter else policy.other_regime_calm


def _places(operation: Operation) -> set[Place]:
    if not (operation.running or operation.state == "settling"):
        return {"stopped"}
    places: set[Place] = set() if operation.regime is None else {operation.regime}
    return places if places and operation.state == "running" else places | {"untrained"}


def _level(decision: Decision) -> int:
    return SEVERITY_LEVEL[decision.severity] if decision.severity else 0


def _or_full(health: float | None) -> float:
    return 100.0 if health is None else health
