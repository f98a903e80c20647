"""Words that the console, the terminal commands and the report share."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from gearwarden.models.decision.verdict import Standing
from gearwarden.models.events import Event, Prognosis
from gearwarden.models.machine.lines import PartFault

CONDITION_WORDS = {
    "danger": "Danger",
    "warning": "Warning",
    "silent": "Silent",
    "unknown": "Not judged",
    "shelved": "Shelved",
    "info": "Info",
    "good": "Healthy",
}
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
FAULT_WORDS = {"gear_local": "Local tooth damage", "gear_distributed": "Distributed tooth damage"}
_BEARING_FAULTS = ("outer_race", "inner_race", "rolling_element", "cage")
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
    """The fault and its part where they are known, and otherwise the alarm's name."""
    fault, part = evidence.get("fault"), evidence.get("part")
    if isinstance(fault, str) and isinstance(part, str):
        words = FAULT_WORDS.get(fault) or _sentence(fault)
        return f"{words}{' damage' if fault in _BEARING_FAULTS else ''}: {part}"[:200]
    group, _, name = alarm.partition(".")
    if not name and isinstance(channel := evidence.get("channel"), str):
        name = channel
    return (f"{_sentence(group)}: {name}" if name else _sentence(group))[:200]


def drivers(evidence: Mapping[str, Any]) -> list[str]:
    """What drove an alarm, a sentence at a time. Evidence of any other shape is passed over."""
    try:
        known = msgspec.convert(evidence, _Evidence)
    except msgspec.ValidationError:
        return []
    lines = [
        f"On {rise.channel} the {rise.where} is {rise.db:.1f} dB over its healthy range."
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
