"""Typed reading of the machine and agent files."""

import re
import tomllib
from pathlib import Path
from typing import TypeVar

import msgspec

from gearwarden.models.errors import InputError

MAX_BYTES = 1_000_000

T = TypeVar("T")


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of a settings file. A misspelt key is refused, never ignored."""


def load_toml(path: Path, shape: type[T]) -> T:
    return convert_table(parse_toml(read_settings_text(path), str(path)), shape, str(path))


def read_settings_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than {MAX_BYTES:,} bytes, so not a settings file")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 at byte {error.start}; save it as UTF-8") from error


def parse_toml(text: str, origin: str) -> dict[str, object]:
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise InputError(f"{origin}: nested too deeply") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{origin}: {error}{_quoted_line(text, str(error))}") from error


def convert_table(table: dict[str, object], shape: type[T], origin: str) -> T:
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        raise InputError(f"{origin}: {_in_plain_words(str(error))}") from error


def _quoted_line(text: str, message: str) -> str:
    """Escaped, so that a curly quote or a no-break space shows for what it is."""
    number = re.search(r"at line (\d+)", message)
    return f": {text.split(chr(10))[int(number[1]) - 1][:100]!a}" if number else ""


def _in_plain_words(message: str) -> str:
    """Turn "... - at `$.channel[1].unit`" into "channel 2, unit: ...", counting as people do."""
    cause, _, place = message.partition(" - at `$.")
    cause = cause.replace("Object contains unknown field", "unknown key")
    cause = cause.replace("Object missing required field", "missing key")
    cause = re.sub(r"`(float|int)[^`]*`, got `str`", "a number, without quotes", cause)
    cause = cause.replace("Expected `str` of length >= 1", "must not be empty")
    cause = re.sub(r"`str[^`]*`, got `(int|float|bool)`", "text, in quotes", cause)
    cause = re.sub(r"`bool[^`]*`, got `\w+`", "true or false, without quotes", cause)
    cause = cause.replace("`array`, got `object`", "a list: write [[...]], with double brackets")
    place = re.sub(r"\[(\d+)\]", lambda index: f" {int(index[1]) + 1}", place.rstrip("`"))
    return f"{place.replace('.', ', ')}: {cause}" if place else cause
