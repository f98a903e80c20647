"""The words and evidence of machine alarms: what is wrong, what to do, and then the figures."""

from typing import Any

from gearwarden.models.decision.decide import Decision
from gearwarden.models.decision.evidence import Evidence
from gearwarden.models.decision.limits import Breach
from gearwarden.models.diagnosis.results import Finding
from gearwarden.models.events import Condition
from gearwarden.models.state.operation import Operation


def word_alarm(
    decision: Decision,
    evidence: Evidence,
    fault: str | None,
    rise: tuple[str, str, dict[str, Any]] | None = None,
) -> Condition:
    """`rise` is how a rise reads where no part is named, its figures, and its evidence."""
    assert decision.severity
    operation = evidence.operation
    finding = next((one for one in evidence.findings() if one.fault == fault), None)
    details: dict[str, Any] = {"layer": "condition", "channel": decision.channel}
    sentences = []
    if decision.breach:
        sentences.append(_breach(decision.breach, operation, advise=finding is None))
        details |= _breach_details(decision.breach)
    elif decision.rule == "early_sign":
        sentences.append("Early sign, with no need to act yet.")
    elif decision.rule == "lasting_defect":
        sentences.append("No baseline covers this running, but the damage does not fade.")
    if finding:
        sentences += [finding.message, finding.advice]
    if departure := evidence.departure:
        if departure.harmful or not decision.breach:
            sentences.append(departure.message)
        if not decision.breach:
            details |= departure.details
    if rise and not decision.breach:
        unnamed, figures, measured = rise
        sentences += [figures] if finding else [unnamed, figures]
        details |= measured
    elif not (decision.breach or departure):
        details["learned"] = decision.rule == "current" and evidence.compared
    if finding:
        sentences.append(finding.evidence)
    details |= _context(decision, operation, fault, finding)
    return Condition(decision.severity, " ".join(filter(None, sentences)), details, fault)


def word_scorer(name: str, score: float, limit: float, operation: Operation) -> Condition:
    """For a scorer that the machine file makes an alarm of its own."""
    meaning = "resembles the faulty recordings" if name == "lstm" else "is not as in training"
    return Condition(
        "warning",
        f"The signal {meaning}: check the machine, its load and its sensors. The {name} score is "
        f"{score:.4g}, over its limit of {limit:.4g}{at_speed(operation)}.",
        {
            "layer": "condition",
            "scorer": name,
            "score": score,
            "limit": limit,
            "rpm": operation.rpm,
        },
    )


def at_speed(operation: Operation) -> str:
    speed = f" at {operation.rpm:.0f} rpm" if operation.rpm else ""
    return speed + (", in a regime that training never saw" * (operation.state == "unseen"))


def amount(value: float, unit: str) -> str:
    return f"{float(f'{value:.3g}'):g} {unit}".rstrip()


def _breach(breach: Breach, operation: Operation, advise: bool) -> str:
    bound = breach.bound
    unit = f" {bound.unit}".rstrip()
    value, limit = f"{breach.value:.4g}{unit}", f"{bound.limit:g}{unit}"
    if bound.rule == "iso_zone":
        return (
            f"Vibration on {bound.channel} is in ISO 20816-3 zone {_zone(breach)}: "
            f"{breach.value:.1f} mm/s RMS{at_speed(operation)}, above {limit}."
            + " Check balance, alignment and the holding-down bolts."
            * advise
        )
    if bound.rule == "analyst_limit":
        return (
            f"On {bound.channel} the {bound.subject} is {value}, above its {bound.severity} limit "
            f"of {limit}{at_speed(operation)}." + " Check the machine." * advise
        )
    side = "above" if bound.rule == "high" else "below"
    subject = f"The {bound.subject} of {bound.channel}" if bound.subject else bound.channel
    return f"{subject} is {value}, {side} its safety limit of {limit}. Check the machine now."


def _zone(breach: Breach) -> str:
    return "D" if breach.bound.severity == "danger" else "C"


def _breach_details(breach: Breach) -> dict[str, Any]:
    bound = breach.bound
    details = {"layer": "protection", "value": breach.value, "limit": bound.limit}
    if bound.rule == "iso_zone":
        details |= {"velocity_mm_s": round(breach.value, 2), "zone": _zone(breach)}
    return details | {"unit": bound.unit, "subject": bound.subject}


def _context(
    decision: Decision, operation: Operation, fault: str | None, finding: Finding | None
) -> dict[str, Any]:
    return {
        "rule": decision.rule,
        "fault": fault,
        "part": finding and finding.part,
        "state": operation.state,
        "rpm": round(operation.rpm, 1) if operation.rpm else None,
        "regime": operation.regime if operation.state == "running" else None,
    }
