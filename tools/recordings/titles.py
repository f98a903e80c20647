"""The sample rate and the unit that the lines above a table state."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from gearwarden.kernels.units import find_unit
from gearwarden.tools.recordings.cells import parse_number

UNIT_WORD = (
    r"\W*(?:(?:channel|signal|data|engineering|vertical|y)[ _-]?)?"
    r"(?:units?|einheit(?:en)?|unités?)[\s:=]*"
)

_RATE_WORD = (
    r"\bsampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?)|\b(?:scan|data|acquisition)[ _]?rate|\bfs\b"
    r"|\bodr\b|^\W*rate|abtast(?:rate|frequenz)"
)
_INTERVAL_WORD = (
    r"\bsampl(?:e|ing)[ _]?(?:interval|period)|\bdelta[ _]?[tx]\b|\bdt(?![a-z])|\btime[ _]?step"
    r"|\b[xt]?[ _]?inc(?:r|rement)?\b|\bhresolution|abtastintervall"
)
_CHANNEL = r"(?:ch\d:)?"  # as in "Sample Interval,CH1:2.0E-06"
# A unit may stand before the number or after it.
_QUANTITY = (
    rf"[\s_(\[]*([a-zµμ/]*)[\s)\]:=,;]*{_CHANNEL}\+?((?>\d+(?:[.,]\d+)*(?:e[+-]?\d+)?))"
    r"(?![\d/:]| \d{3}\b)\s*((?:[a-zµμ/]++(?!\d))?)"
)
_RATE = re.compile(rf"(?:{_RATE_WORD}){_QUANTITY}", re.IGNORECASE)
_INTERVAL = re.compile(rf"(?:{_INTERVAL_WORD}){_QUANTITY}", re.IGNORECASE)
_ABOUT_RATE = re.compile(
    rf"(?:{_RATE_WORD}|{_INTERVAL_WORD}|\bsampled at|\bsample[ _]?time|samples per sec)"
    r"(?![a-z]).{0,25}?(?<![\w.])\d|\d\s*[km]?(?:sa?/s|sps|samples(?:/| per )s(?:ec(?:ond)?)?)\b",
    re.IGNORECASE,
)
_UNIT = re.compile(rf"{UNIT_WORD}[\s:=]{_CHANNEL}(\S+)(?:\s+{_CHANNEL}\1)*\s*", re.IGNORECASE)
_PER_SECOND = re.compile(r"([kKMG]?)(?i:hz|sa?/s|sps|samples/s(?:ec)?|)")
_PREFIXES = {"": 1.0, "K": 1e3, "M": 1e6, "G": 1e9}
_DIGITS_APART = re.compile(r"(?<=\d)[ '’\u00a0\u202f](?=\d{3}\s*hz)", re.IGNORECASE)
_MAX_LINE = 1000


def stated_rate(lines: Sequence[str]) -> float | None:
    for line in lines:
        for unit, number in _quantities(_RATE, line):
            if known := _PER_SECOND.fullmatch(unit):
                scale = _PREFIXES[known[1].upper()]
                # "12,8 kHz" has a decimal comma, and "12,800 Hz" has not.
                mark = "," if scale > 1 and "," in number else "."
                with suppress(ValueError):
                    return parse_number(number, mark) * scale or None
    intervals = (_seconds(*found) for line in lines for found in _quantities(_INTERVAL, line))
    return next((float(f"{1 / seconds:.9g}") for seconds in intervals if seconds), None)


def unread_rate(lines: Sequence[str]) -> str | None:
    """A line that seems to state the rate, for when `stated_rate` could not read one."""
    about = (line for line in lines if _ABOUT_RATE.search(line[:_MAX_LINE]))
    return next((" ".join(line.split())[:80] for line in about), None)


def stated_unit(lines: Sequence[str]) -> str | None:
    """A unit that we do not know counts too, lest it be passed over; "Unit: Pump3" does not."""
    stated = (found[1] for line in lines if (found := _UNIT.fullmatch(line[:_MAX_LINE])))
    return next((u for u in stated if find_unit(u) or re.search(r"/s|°|\ufffd", u)), None)


def _quantities(pattern: re.Pattern[str], line: str) -> Iterator[tuple[str, str]]:
    for found in pattern.finditer(_DIGITS_APART.sub("", line[:_MAX_LINE])):
        yield found[1] or found[3], found[2]


def _seconds(unit: str, number: str) -> float | None:
    try:
        value = float(number.replace(",", "."))
    except ValueError:
        return None
    if known := find_unit(unit):
        return value * known.scale if known.quantity == "time" else None
    # Instruments write 2.0e-04 and mean seconds. A bare 0.5 could as well be milliseconds.
    return value if not unit and ("e-" in number.lower() or value < 0.002) else None
