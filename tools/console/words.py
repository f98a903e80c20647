"""The console's own words for limits, orders and endings."""

from gearwarden.agent.protocol.alarm_state import Ending
from gearwarden.models.machine.description import Limit, Machine
from gearwarden.tools.console.alarm_history import Outcome

DEEDS = {
    "raise": "Raised",
    "update": "Updated",
    "clear": "Ended",
    "gone": "Ended",
    "since": "First raised",
    "acknowledge": "Acknowledged",
    "acked": "Acknowledged",
    "shelve": "Shelved",
    "shelved": "Shelved",
    "unshelve": "Unshelved",
    "note": "Note",
    "capture": "Capture",
    "push": "Push",
    "rollback": "Rollback",
    "rebaseline": "New baseline",
    "accept": "This is normal",
    "retire": "Retired",
}
ENDINGS: dict[Ending, str] = {
    "measured": "its cause was measured to be gone",
    "accepted": "this running was accepted as normal",
    "new_baseline": "a new baseline was begun",
    "model_changed": "the model was changed",
    "settings_changed": "the settings were changed",
    "machine_renamed": "the machine was renamed",
    "machine_removed": "the machine was removed from its gateway",
    "expired": "it told of something that happened once",
    "unknown": "the gateway has not said why it ended",
}
OUTCOMES: dict[Outcome, str] = {
    "confirmed": "Fault confirmed",
    "false": "False alarm",
    "unknown": "Outcome unknown",
}


def limits_in_words(machine: Machine) -> dict[str, str]:
    """Each limit's name, and how it is set."""
    named = {}
    for limit in machine.limits:
        name = limit.subject + (f" on {', '.join(limit.channels)}" if limit.channels else "")
        named[name[0].upper() + name[1:]] = _levels(limit)
    if least := machine.alarm.least_amplitude:
        named["Least amplitude"] = f"{least:g} {machine.alarm.unit}"
    for channel in machine.channels:
        sides = {"low": channel.low, "high": channel.high}
        if levels := [f"{side} {x:g} {channel.unit}" for side, x in sides.items() if x is not None]:
            named[f"Safety limit on {channel.name}"] = ", ".join(levels)
    if iso := machine.iso:
        named["ISO 20816-3 zones"] = f"group {iso.group}, {iso.support} support"
    return named


def _levels(limit: Limit) -> str:
    levels = [("warning", limit.warning), ("danger", limit.danger)]
    words = ", ".join(f"{name} {level:g} {limit.unit}" for name, level in levels if level)
    return words + (f", after {limit.delay:g} s" if limit.delay is not None else "")
