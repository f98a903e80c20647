"""Typed reading of the machine and agent files."""

import re
import tomllib
from pathlib import Path
from typing import TypeVar

import msgspec
import msgspec.inspect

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
        raise InputError(f"{origin}: {_in_plain_words(str(error), shape)}") from error


def _quoted_line(text: str, message: str) -> str:
    """Escaped, so that a curly quote or a no-break space shows for what it is."""
    number = re.search(r"at line (\d+)", message)
    return f": {text.split(chr(10))[int(number[1]) - 1][:100]!a}" if number else ""


def _choices(kind: msgspec.inspect.Type, path: list[str]) -> list[object]:
    """The values that are allowed at a path of keys and positions."""
    match kind:
        case msgspec.inspect.UnionType(types=inner) | msgspec.inspect.TupleType(item_types=inner):
            rest = path if isinstance(kind, msgspec.inspect.UnionType) else path[1:]
            return [choice for one in inner for choice in _choices(one, rest)]
        case msgspec.inspect.CollectionType(item_type=item):
            return _choices(item, path[1:])
        case msgspec.inspect.StructType(fields=fields):
            named = (field.type for field in fields if [field.encode_name] == path[:1])
            return [choice for one in named for choice in _choices(one, path[1:])]
        case msgspec.inspect.LiteralType(values=values):
            return list(values)
    return []


def _in_plain_words(message: str, shape: object) -> str:
    """Turn "... - at `$.channel[1].unit`" into "channel 2, unit: ...", counting as people do."""
    cause, _, place = message.partition(" - at `$.")
    cause = cause.replace("Object contains unknown field", "unknown key")
    cause = cause.replace("Object missing required field", "missing key")
    cause = re.sub(r"`(float|int)[^`]*`, got `str`", "a number, without quotes", cause)
    cause = cause.replace("Expected `str` of length >= 1", "must not be empty")
    cause = re.sub(r"`str[^`]*`, got `(int|float|bool)`", "text, in quotes", cause)
    cause = re.sub(r"`bool[^`]*`, got `\w+`", "true or false, without quotes", cause)
    cause = cause.replace("`array`, got `object`", "a list: write [[...]], with double brackets")
    cause = re.sub(
        r"`object[^`]*`, got `array`", "one table: write [...], in single brackets", cause
    )
    if cause.startswith("Invalid enum value "):
        choices = _choices(msgspec.inspect.type_info(shape), re.findall(r"[^.\[\]`]+", place))
        listed = ", ".join(dict.fromkeys(map(str, choices)))
        cause = f"{cause.removeprefix('Invalid enum value ')} is not one of {listed}"
    place = re.sub(r"\[(\d+)\]", lambda index: f" {int(index[1]) + 1}", place.rstrip("`"))
    return f"{place.replace('.', ', ')}: {cause}" if place else cause
