"""Numbers and times in a JSON message, as sensors and PLC gateways write them. No I/O."""

import math
from contextlib import suppress
from datetime import datetime

import msgspec

ABSENT = object()
SWITCH_WORDS = {"on": 1.0, "off": 0.0, "true": 1.0, "false": 0.0}
EARLIEST, LATEST = 1e9, 4e9  # Unix seconds of 2001 and 2096; a smaller number is an uptime


def decode(payload: bytes) -> object:
    """A payload that is not JSON, such as ON, is given as text."""
    try:
        return msgspec.json.decode(payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return payload.decode(errors="replace")


def find(message: object, field: str) -> object:
    """The value of a field, or ABSENT. Dots lead into objects and lists: "axes.0.rms"."""
    if isinstance(message, dict) and field in message:
        return message[field]
    for key in field.split("."):
        if isinstance(message, dict) and key in message:
            message = message[key]
        elif isinstance(message, list) and key.isdecimal() and int(key) < len(message):
            message = message[int(key)]
        else:
            return ABSENT
    return message


def as_number(value: object) -> float:
    """NaN for null, and for all else that is no finite number."""
    if isinstance(value, str):
        value = SWITCH_WORDS.get(value.strip().lower(), value)
    if isinstance(value, int | float | str):
        with suppress(ValueError, OverflowError):
            return number if math.isfinite(number := float(value)) else math.nan
    return math.nan


def as_time(value: object) -> float | None:
    """Unix seconds, from ISO 8601 with a zone or from seconds, ms, µs or ns since 1970."""
    number = as_number(value)
    if isinstance(value, str) and math.isnan(number):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value)
            number = moment.timestamp() if moment.tzinfo else math.nan  # a zone is never guessed
    candidates = (number / ticks for ticks in (1, 1e3, 1e6, 1e9))
    return next((seconds for seconds in candidates if EARLIEST <= seconds < LATEST), None)


def is_date(value: object) -> bool:
    """Whether it is an ISO 8601 date and time, with a zone or without."""
    with suppress(ValueError):
        return isinstance(value, str) and ":" in value and bool(datetime.fromisoformat(value))
    return False
