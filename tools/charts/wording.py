"""Words that the console, the terminal commands and the report share."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from gearwarden.kernels.units import find_unit
from gearwarden.models.decision.verdict import Standing
from gearwarden.models.events import Event, Prognosis
from gearwarden.models.machine.lines import PartFault

STANDING_WORDS: dict[Standing, str] = {
    "danger": "Danger",
    "warning": "Warning",
    "not_judged": "Not judged",
    "suspect": "Suspect",
    "learning": "Learning",
    "stopped": "Stopped",
    "healthy": "Healthy",
}
SCORERS = {
    "rise": "Rise over the healthy range",
    "osvm": "One-class SVM",
    "forest": "Isolation forest",
    "lstm": "LSTM: share of abnormal sequences",
    "departure": "Departure from the healthy range",
    "isolation": "Isolation gate",
    "failure": "Failure classifier",
}
CONTROL_CHARTS = {
    "t2": "Hotelling's T²",
    "spe": "Squared prediction error",
    "ewma": "EWMA",
    "cusum": "CUSUM",
}
# A fault that is not listed is called by its own name.
FAULT_WORDS = {
    "gear_local": "Local tooth damage",
    "gear_distributed": "Distributed tooth damage",
    "outer_race": "Outer race damage",
    "inner_race": "Inner race damage",
    "rolling_element": "Rolling element damage",
    "cage": "Cage damage",
    "bearing": "Bearing damage",
    "vane_pass": "High vane or blade pass",
    "belt": "Belt fault",
    "electrical": "Electrical fault",
    "rotor_bar": "Broken rotor bars",
    "stator_winding": "Shorted stator turns",
}
# For an alarm that names no fault, by the rule that raised it.
_RULE_WORDS = {
    "high": "Over its safety limit",
    "low": "Under its safety limit",
    "iso_zone": "Vibration too high",
    "analyst_limit": "Over its set limit",
    "current": "Motor current",
    "departure": "Outside its trained range",
}
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))
MOST_EVIDENCE = 40


def calls_out(event: Event) -> bool:
    return event.event == "raise" and event.severity != "info"


def duration(seconds: float) -> str:
    unit, size = next(((u, size) for u, size in _UNITS if seconds >= 2 * size), ("s", 1))
    return f"{min(max(seconds, 0), 1e10) / size:.0f} {unit}"


def share(part: float, whole: float) -> str:
    """In percent, and 0% or 100% only if it is none or all."""
    if not whole:
        return "–"
    if 0 < part / whole < 0.001:
        return "under 0.1%"
    percent = min(100 * part / whole, 100 if part / whole > 1 - 1e-6 else 99.9)
    return f"{percent:.0f}%" if 1 <= percent <= 99 or percent in (0, 100) else f"{percent:.1f}%"


def score_name(key: str) -> str:
    return (SCORERS | CONTROL_CHARTS).get(key, key)


def outlook(prognosis: Prognosis) -> str:
    return (
        f"{duration(prognosis.expected)} "
        f"({duration(prognosis.earliest)} to {duration(prognosis.latest)})"
    )


def suspect(events: Iterable[Event]) -> PartFault | None:
    """The fault and the part that the most severe of these names, if any does."""
    for event in sorted(events, key=lambda event: -event.level):
        fault, part = event.evidence.get("fault"), event.evidence.get("part")
        if isinstance(fault, str) and isinstance(part, str):
            return PartFault(fault, part)
    return None


def headline(alarm: str, evidence: Mapping[str, Any]) -> str:
    """What is wrong and where, in a few words."""
    fault, part, rule, channel, unit = (
        value if isinstance(value := evidence.get(key), str) else ""
        for key in ("fault", "part", "rule", "channel", "unit")
    )
    group, _, name = alarm.partition(".")
    what, where = _sentence(group), name or channel
    if (rule, fault) == ("current", "electrical"):
        what = "Lost phase"
    elif fault:
        what, where = FAULT_WORDS.get(fault) or _sentence(fault), part
        if part in ("", "unknown"):
            where = channel
    elif rule in _RULE_WORDS:
        what = _RULE_WORDS[rule]
    elif alarm == "vibration" and (known := find_unit(unit)) and known.quantity == "current":
        what = "Motor current"
    return (what if where in ("", *what.split()) else f"{what}: {where}")[:200]


def drivers(evidence: Mapping[str, Any]) -> list[str]:
    """What drove an alarm, a sentence at a time. Evidence of any other shape is passed over."""
    try:
        known = msgspec.convert(evidence, _Evidence)
    except msgspec.ValidationError:
        return []
    lines = [
        f"On {rise.channel} the {rise.where} is {_figure(10 ** (min(rise.db, 400) / 20))} times"
        f" the top of its healthy range ({rise.db:.1f} dB)."
        for rise in known.rises[:MOST_EVIDENCE]
    ]
    limits = {name: known.limits[name] for name in known.scores if name in known.limits}
    over = [name for name, limit in limits.items() if known.scores[name] > limit]
    if limits:
        listed = ", ".join(
            f"{score_name(name)} {_figure(known.scores[name])} (limit {_figure(limits[name])})"
            for name in over[:MOST_EVIDENCE]
        )
        count = f"{len(over)} of {len(limits)} learned scores are over their limits"
        lines.append(f"{count}: {listed}." if over else f"{count}.")
    return lines


def _figure(number: float) -> str:
    return f"{number:,.0f}" if 100 <= abs(number) < 1e9 else f"{number:.3g}"


class _Rise(msgspec.Struct):
    channel: str
    where: str
    db: float


class _Evidence(msgspec.Struct):
    rises: list[_Rise] = []
    scores: dict[str, float] = {}
    limits: dict[str, float] = {}


def _sentence(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")
