"""Calls as a message for a person: one alarm in full, or many as a digest."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from textwrap import shorten
from typing import NamedTuple

from msgspec.structs import replace

from gearwarden.agent.notify.calls import Call, Cause
from gearwarden.agent.protocol.messages import GATEWAY
from gearwarden.models.events import Severity

DIGEST_ALARMS = 25
SUBJECT_LENGTH = 150

_REMARKS: dict[Cause, str] = {
    "named": "The fault has now been named.",
    "unshelved": "Its shelving has ended, and it is still active.",
    "reminder": "Nobody has acknowledged it yet.",
    "past": "It has since ended.",
}


class Letter(NamedTuple):
    subject: str
    body: str
    severity: Severity  # the worst that is still active; "info" if none is


def compose(batch: Sequence[Call], link: str | None) -> Letter:
    news = sorted(_latest(batch), key=lambda call: (_is_over(call), -call.event.level))
    worst, console = news[0], (link or "").rstrip("/")
    severity: Severity = "info" if _is_over(worst) else worst.event.severity
    if len(news) == 1:
        finding = worst.event.message.partition(". ")[0]
        subject = f"{_title(worst)}: {finding}"
        return Letter(_subject(subject), _paragraph(worst, console), severity)
    tally = Counter("ended" if _is_over(call) else call.event.severity for call in news)
    counts = ", ".join(f"{count} {word}" for word, count in tally.items())
    paragraphs = [_paragraph(call, console) for call in news[:DIGEST_ALARMS]]
    if rest := news[DIGEST_ALARMS:]:
        titles = shorten("; ".join(map(_title, rest)), 4000, placeholder=" ...")
        paragraphs.append(f"And {len(rest)} more: {_one_line(titles)}")
    if console:
        paragraphs.append(f"All alarms: {console}/alarms")
    subject = f"{len(news)} alarms ({counts}). Worst: {_title(worst)}"
    return Letter(_subject(subject), "\n\n".join(paragraphs), severity)


def _latest(batch: Sequence[Call]) -> list[Call]:
    """One call for each alarm, which says how it stands now."""
    latest: dict[tuple[str | None, str, str], Call] = {}
    for call in batch:
        key = (call.event.device, call.event.machine, call.event.alarm)
        earlier = latest.get(key)
        if earlier and call.cause == "past" and not (_is_over(earlier) and _rose(earlier, call)):
            continue  # news of an older occurrence
        if earlier and call.cause == "cleared" and earlier.cause in ("raised", "past"):
            call = replace(earlier, cause="past")  # or nobody would learn what was found
        elif earlier and earlier.cause == "raised" and not _is_over(call):
            call = replace(call, cause="raised")
        latest[key] = call
    return list(latest.values())


def _rose(earlier: Call, call: Call) -> bool:
    return call.event.level > earlier.event.level


def _is_over(call: Call) -> bool:
    return call.cause in ("cleared", "past")


def _title(call: Call) -> str:
    event = call.event
    word = f"Ended ({event.severity})" if _is_over(call) else event.severity.upper()
    if call.cause == "reminder":
        word = f"Still {word}"
    return f"{word} at {event.device if event.machine == GATEWAY else event.machine}"


def _paragraph(call: Call, console: str) -> str:
    event = call.event
    lines = [
        _title(call) + ("" if event.machine == GATEWAY else f", gateway {event.device}"),
        event.message,
        f"{_moment(event.time)} {_REMARKS.get(call.cause, '')}",
        console and console + call.page,
    ]
    return "\n".join(filter(None, map(_one_line, lines)))


def _moment(text: str | None) -> str:
    try:
        return f"Reported {datetime.fromisoformat(text or '').astimezone():%Y-%m-%d %H:%M %Z}."
    except (ValueError, OverflowError):
        return ""


def _subject(text: str) -> str:
    line = _one_line(text)
    return line if len(line) <= SUBJECT_LENGTH else f"{line[: SUBJECT_LENGTH - 3]}..."


def _one_line(text: str) -> str:
    """A device's text can start no header, and no line that looks like one of ours."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
