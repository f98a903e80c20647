"""One machine alarm over time: each decision goes into the book, and its memory is kept."""

from collections.abc import Callable

from msgspec import structs

from gearwarden.models.decision.alarms import AlarmBook
from gearwarden.models.decision.decide import (
    DIAGNOSIS_RULES,
    SIGNS,
    Decision,
    Memory,
    Place,
    decide,
)
from gearwarden.models.decision.evidence import Evidence, SensorChecks
from gearwarden.models.decision.limits import analyst_bounds, safety_bounds, zone_bounds
from gearwarden.models.decision.policy import Persistence, Policy
from gearwarden.models.events import Condition, Event
from gearwarden.models.machine.description import Machine

# Words for a decision. They are made only when an event needs them.
Wording = Callable[[Decision, Evidence, str | None], Condition]


class AlarmJudge:
    def __init__(
        self, alarm: str, persistence: Persistence, policy: Policy, book: AlarmBook, word: Wording
    ) -> None:
        self._alarm, self._persistence, self._policy = alarm, persistence, policy
        self._book, self._word = book, word
        restored = book.active_event(alarm)
        self._restored = _restored_memory(restored) if restored else Memory()
        lifted = book.lifted(alarm)  # its cause must be seen to go, whatever became of the danger
        self._memory = _restored_memory(lifted) if lifted else self._restored

    def judge(self, evidence: Evidence, counts: bool = True) -> Decision:
        """Only evidence that `counts` moves the alarm."""
        book, alarm = self._book, self._alarm
        decision = decide(evidence, self._memory, self._policy)
        if not counts or not (decision.severity or book.has_history):
            return decision
        condition = None
        if decision.severity:
            fault = self._fault_to_name(evidence)
            condition = Condition(decision.severity, "", fault=fault)
            if book.is_news(alarm, condition):
                condition = self._word(decision, evidence, fault)
        # What cannot be seen is not evidence against, or stops between short runs would hide it.
        if condition or decision.calm or evidence.operation.running:
            weights = decision.weight, decision.calm
            book.observe(alarm, "machine", self._persistence, condition, *weights)
        if book.is_outdated(alarm):
            due = condition if decision.weight else None
            book.lower(alarm, self._persistence, due, self._would_show(evidence, decision))
        memory, active = decision.memory, book.active_event(alarm)
        if active and active.severity != "info" and not memory.called_out:
            memory = structs.replace(memory, called_out=True)
        self._memory = memory if active or book.is_pending(alarm) else Memory()
        return decision

    def _would_show(self, evidence: Evidence, decision: Decision) -> float:
        """How surely this step would show a danger like the restored one, if there were any."""
        restored, policy = self._restored, self._policy
        risen = evidence.rise and (decision.rise_db or 0) > policy.warning_db
        if risen and not evidence.diagnosed:  # which may yet make a danger of it
            return 0.0
        if decision.severity == "danger" or not restored.channels.isdisjoint(evidence.unsound):
            return 0.0
        if not restored.learned:
            return float(evidence.operation.running or restored.places == {"stopped"})
        # A model's danger may hide in another duty, just as from clearing.
        calm = decide(evidence, structs.replace(restored, learned=False), policy).calm
        return calm * evidence.compared

    def _fault_to_name(self, evidence: Evidence) -> str | None:
        """Each fault gets its turn, so that a strong one does not hide a second."""
        if evidence.departure:
            return evidence.departure.fault
        faults = [finding.fault for finding in evidence.findings()]
        named = self._book.faults_named(self._alarm)
        return next((fault for fault in faults if fault not in named), next(iter(faults), None))


def observe_sensors(checks: SensorChecks, book: AlarmBook, policy: Policy) -> None:
    for channel, found in checks.items():
        if found is None and not book.has_history:
            continue
        if found and found.fault == "non_finite" and channel in book.undelivered:
            continue
        condition, weight = None, 1.0
        if found:
            evidence = {"layer": "sight", "fault": found.fault, "channel": channel, **found.details}
            condition = Condition(found.severity, found.message, evidence, found.fault)
            weight = policy.sensor.raise_after if found.at_once else 1.0
        book.observe(f"sensor.{channel}", "sensor", policy.sensor, condition, weight)


def _restored_memory(event: Event) -> Memory:
    """From the last event of an alarm that another pipeline raised."""
    evidence = event.evidence
    regime, channel = evidence.get("regime"), evidence.get("channel")
    place: Place = "stopped" if evidence.get("state") == "stopped" else "untrained"
    return Memory(
        frozenset([regime if isinstance(regime, int) else place]),
        frozenset([channel] if isinstance(channel, str) else []),
        learned=rests_on_a_model(event),
        called_out=event.severity != "info",
        # The first release named no rule, and let every band count in full.
        signs=frozenset(sign for sign in SIGNS if sign == evidence.get("rule", "impacts")),
        named=evidence.get("rule") in DIAGNOSIS_RULES,
    )


def is_outdated(event: Event, machine: Machine, new_model: bool) -> bool:
    """Whether the limit that gave this severity is no longer in force, or a danger's model."""
    evidence = event.evidence
    if evidence.get("layer") != "protection":
        return new_model and event.severity == "danger" and rests_on_a_model(event)
    passed = [*map(evidence.get, ("rule", "channel", "subject", "unit", "limit")), event.severity]
    for index, channel in enumerate(machine.channels):
        bounds = safety_bounds(channel) + safety_bounds(channel, "RMS")
        bounds += zone_bounds(machine, channel)
        for limit in machine.limits:
            if index in machine.limit_indices(limit):
                bounds += analyst_bounds(limit, channel)
        if passed in ([b.rule, b.channel, b.subject, b.unit, b.limit, b.severity] for b in bounds):
            return False
    return True


def rests_on_a_model(event: Event) -> bool:
    """Whether only a model could see this alarm's cause go."""
    evidence = event.evidence
    if "layer" in evidence:
        return evidence["layer"] == "condition" and evidence.get("learned") is not False
    # An event stored by the first release: those of limits held a value or a zone with `limit`.
    return not ("limit" in evidence and ("value" in evidence or "zone" in evidence))
