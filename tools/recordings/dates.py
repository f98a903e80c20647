"""Dates and times in cells and in file names. A time with no zone is taken as UTC."""

import re
import warnings
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.tools.recordings.cells import Cell

FIRST_TIME = 631_152_000.0  # 1990
LAST_TIME = 4_102_444_800.0  # 2100

_NIGHT = 6 * 3600.0  # the longest step across midnight that still shows unbroken logging

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC).replace(tzinfo=None)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ](?!24)\d\d:\d\d:[0-5]\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)?")
_CLOCK = (
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,:]\d+)?))?\s*(?P<half>[ap]m)?"
    r"\s*(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?"
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DATE = (
    r"(?:[a-z]{3,9},? )??(?P<date>\d{4}[-/.]\d{1,2}[-/.]\d{1,2}"
    r"|(?P<first>\d{1,2})(?P<mark>[-/.])(?P<middle>\d{1,2})[-/.](?:\d{4}|\d\d)"
    rf"|\d{{1,2}}\.?[- /]?{_MONTH}[- /]?(?:\d{{4}}|\d\d)|{_MONTH} \d{{1,2}},? \d{{4}})"
)
_MOMENT = re.compile(rf"{_DATE}(?:(?:t|_|,?\s+){_CLOCK})?", re.IGNORECASE)
_TIME_OF_DAY = re.compile(rf"(?:(?P<days>\d+) days?,? )?{_CLOCK}", re.IGNORECASE)
_CLOCK_IN_NAME = (
    r"(?:[-_.T ]{0,3}(?P<hour>\d\d)[-_.:h]?(?P<minute>\d\d)"
    r"(?:[-_.:m]?(?P<second>\d\d)(?P<fraction>\.\d{1,9}|\d{3})?)?)?(?!\d)"
    r"(?:(?<=\d\d)\+(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)(?!\d))?"
)
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_YEAR_FIRST_IN_NAME = re.compile(
    rf"(?<!\d){_YEAR}[-_.]?(?P<first>\d\d)[-_.]?(?P<middle>\d\d){_CLOCK_IN_NAME}"
)
_YEAR_LAST_IN_NAME = re.compile(
    r"(?<!\d)(?P<first>\d\d?)(?P<mark>[-_. ]|(?=[a-z]))"
    rf"(?P<middle>\d\d?|(?:{'|'.join(_MONTHS)})[a-z]{{0,6}})(?P=mark){_YEAR}{_CLOCK_IN_NAME}",
    re.IGNORECASE,
)
_UNIX_IN_NAME = re.compile(r"(?<!\d)(1[2-9]\d{8}|2[01]\d{8})(\d{3}|\.\d+)?(?!\d)")


def is_date(cell: Cell) -> bool:
    return isinstance(cell, str) and bool(_MOMENT.fullmatch(cell.strip()))


def is_clock(cell: Cell) -> bool:
    return isinstance(cell, str) and bool(_TIME_OF_DAY.fullmatch(cell.strip()))


def day_order(stamps: Iterable[tuple[str, str]], named: float | None) -> tuple[bool, str | None]:
    """Whether the day comes first; and if nothing tells, a date that reads both ways.

    `stamps` are dates, each with its time of day if that has a column of its own. `named` is the
    time in the file's name.
    """
    doubtful = hinted = None
    before: list[float] = []
    for date, clock in stamps:
        if (shown := _day_comes_first(date)) is not None:
            return shown, None
        of_day = parse_clock(clock) if is_clock(clock) else 0.0
        try:
            readings = [parse_date(date, day_first) + of_day for day_first in (False, True)]
        except ValueError:
            continue  # reported with its line when the column is read
        if readings[0] != readings[1]:
            doubtful = doubtful or date.strip()
        # Read one way, the rows run on through midnight; the other way, they leap by a month.
        fits = [abs(now - then) <= _NIGHT for now, then in zip(readings, before, strict=False)]
        if not before and named is not None:
            fits = [abs(reading - named) <= 86400 for reading in readings]
        if sum(fits) == 1:
            hinted = fits[1]
        before = readings
    return (False, doubtful) if hinted is None else (hinted, None)


def _day_comes_first(date: str) -> bool | None:
    """None if the date reads both ways."""
    found = _MOMENT.fullmatch(date.strip())
    if not found:
        return None
    if not found["first"]:
        return False
    if int(found["middle"]) > 12:
        return False
    return True if int(found["first"]) > 12 or found["mark"] == "." else None


def parse_date(text: str, day_first: bool) -> float:
    """Unix seconds. Raises ValueError."""
    if _ISO.fullmatch(text):
        moment = datetime.fromisoformat(text)
        return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()
    found = _MOMENT.fullmatch(text.strip())
    if not found:
        raise ValueError
    midnight = _midnight(found["date"], day_first and bool(found["first"]))
    return midnight + (_seconds(found) if found["hour"] else 0.0)


def iso_times(column: Sequence[str]) -> Float64s:
    """A whole column of ISO 8601 times in UTC at once. Raises ValueError for any other."""
    if not column or not _ISO.fullmatch(column[0]) or min(map(len, column)) < len("2026-01-05"):
        raise ValueError
    bare = [cell.removesuffix("Z").removesuffix("+00:00") for cell in column]
    with warnings.catch_warnings(action="ignore"):  # that it applies another zone, and drops it
        return np.array(bare, "datetime64[us]").astype(np.int64) / 1e6


def parse_clock(text: str) -> float:
    """Seconds since midnight, or in a duration such as "2 days 00:00:01". Raises ValueError."""
    found = _TIME_OF_DAY.fullmatch(text.strip())
    if not found:
        raise ValueError
    return int(found["days"] or 0) * 86400 + _seconds(found)


@lru_cache(maxsize=256)
def _midnight(date: str, day_first: bool) -> float:
    from dateutil import parser

    return parser.parse(date, dayfirst=day_first).replace(tzinfo=UTC).timestamp()


def _seconds(found: re.Match[str]) -> float:
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "pm" else 0)
    # After a colon comes a count of milliseconds, which loggers do not always pad.
    whole, _, count = (found["second"] or "0").replace(",", ".").partition(":")
    second = float(f"{whole}.{count:0>3}" if count else whole)
    zone = int(found["zone_hours"] or 0) * 3600 + int(found["zone_minutes"] or 0) * 60
    return (
        hour * 3600 + int(found["minute"]) * 60 + second + (zone if found["sign"] == "-" else -zone)
    )


def unix_time(moment: datetime) -> float | None:
    """None for the dates, such as 1904 and 1970, that instruments write when they have none."""
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return seconds if FIRST_TIME <= seconds <= LAST_TIME else None


def time_in_name(path: Path, day_first: bool | None = None) -> float | None:
    """Reads 20260105-143000, 2026-01-05T14_30, 30.01.2026 14-30, 1767623400 and the like.

    A date such as 05-01-2026 is read only if `day_first` says how.
    """
    dates = [*_YEAR_FIRST_IN_NAME.finditer(path.name), *_YEAR_LAST_IN_NAME.finditer(path.name)]
    # Two readings may share a year, as in 30.01.2026_10.12.00 and pump_1_2_2026-01-05. The year
    # comes first if its month and day are joined to it alike.
    for found in sorted(dates, key=_claim, reverse=True):
        hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
        try:
            year, month, day = _date_in_name(found, day_first)
            moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
        except _BothWays:
            return None
        except ValueError:
            continue
        zone = int(found["zone_hours"] or 0) * 3600 + int(found["zone_minutes"] or 0) * 60
        return moment.timestamp() + _fraction(found["fraction"]) - zone
    unix = _UNIX_IN_NAME.search(path.name)
    return int(unix[1]) + _fraction(unix[2]) if unix else None


def day_first_in_name(path: Path) -> bool | None:
    """True for 30-01-2026, False for 01-30-2026, and None where the name does not show it."""
    found = _YEAR_LAST_IN_NAME.search(path.name)
    if not found or not found["middle"].isdigit():
        return None
    is_day = [int(found[part]) > 12 for part in ("first", "middle")]
    return is_day[0] if sum(is_day) == 1 else None


class _BothWays(Exception):
    pass


def _claim(found: re.Match[str]) -> int:
    if found.re is _YEAR_LAST_IN_NAME:
        return 1
    return 2 if re.match(r"\d{4}([-_.]?)\d\d\1\d\d", found[0]) else 0


def _date_in_name(found: re.Match[str], day_first: bool | None) -> tuple[int, int, int]:
    """Year, month and day."""
    year, first, second_part = int(found["year"]), int(found["first"]), found["middle"].lower()
    if second_part.isalpha():
        return year, _MONTHS.index(second_part[:3]) + 1, first
    middle = int(second_part)
    if found.re is _YEAR_FIRST_IN_NAME or middle > 12 or first == middle:
        return year, first, middle
    if first > 12 or (day_first is None and found["mark"] == "."):
        day_first = True
    if day_first is None:
        raise _BothWays
    return (year, middle, first) if day_first else (year, first, middle)


def _fraction(digits: str | None) -> float:
    return float("0." + digits.lstrip(".")) if digits else 0.0
