"""What the words around the numbers of a printed sample say: each value's name and unit."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gearwarden.kernels.units import find_unit

MAX_LABEL = 150

_NUMBER = re.compile(r"[+-]?(nan|inf|ovf|[\d.]+(e[+-]?\d+)?)", re.IGNORECASE)
_UP_TO_SEPARATOR = re.compile(r"([^,;|:=]+)([,;|].*|)")
_FIRST_WORD = re.compile(r"""\s*([^\s,;|:="'{}]+)(.*)""")
_BRACKETED = re.compile(r"[(\[]([^()\[\]]+)[)\]]")
_PUNCTUATION = re.compile(r"""[,;|:="'{}<>]|[(\[]\s*$|^\s*[)\]]""")
_LETTER = re.compile(r"[^\W\d_]")
_AXES = ("x", "y", "z")


class Field(NamedTuple):
    name: str  # "X", or as much of the label as tells it from the others
    label: str  # "Accel X"
    unit: str


class _Value(NamedTuple):
    group: str  # "Accel"
    name: str
    unit: str


def describe_sample(lines: Sequence[Sequence[str]]) -> list[Field]:
    """A field for each value. Each line is given cut in front of each of its numbers."""
    values: list[_Value] = []
    # A line with no number, such as "Gyroscope:", heads those below it, round to the first.
    heading = next((line[0] for line in reversed(lines) if len(line) == 1), "")
    has_several_sensors = sum(len(line) - 1 for line in lines) > len(_AXES)
    for line in lines:
        if len(line) == 1:
            heading = line[0]
        else:
            labels, units = _labels_and_units(line)
            labels = _with_axes(labels) if has_several_sensors else labels
            values += _grouped(labels, units, heading if _LETTER.search(heading) else "")
    shared = Counter(value.name.casefold() for value in values)
    fields: list[Field] = []
    for value in values:
        label = f"{value.group} {value.name}".strip()
        # Where several sensors have an X, it is the accelerometer's that is meant.
        is_short = shared[value.name.casefold()] == 1 or _is_acceleration(value)
        if not (is_short or value.group) and value.name:
            label = f"{label} {len(fields) + 1}"  # nothing else tells it from its namesake
        fields.append(Field(value.name if is_short else label, label, value.unit))
    return fields


def _labels_and_units(line: Sequence[str]) -> tuple[list[str], list[str]]:
    """The text between two numbers may hold the first one's unit and the second one's label."""
    labels, units = [line[0]], []
    is_labelled = bool(_LETTER.search(line[0]))
    for place, part in enumerate(line[1:], 2):
        between = _NUMBER.sub("", part, count=1)[:MAX_LABEL]
        unit, rest = _leading_unit(between, may_be_label=is_labelled and place < len(line))
        units.append(unit)
        labels.append(rest)
    return [label[-MAX_LABEL:] for label in labels[:-1]], units


def _leading_unit(text: str, may_be_label: bool) -> tuple[str, str]:
    whole = _UP_TO_SEPARATOR.fullmatch(text)  # "deg C, "
    if whole and find_unit(whole[1]) and (whole[2] or not may_be_label):
        return whole[1].strip(" \t()[]"), whole[2]
    word = _FIRST_WORD.fullmatch(text)  # "g Y: ", but not the label "g: "
    if word and find_unit(word[1]) and _LETTER.search(word[2]):
        return word[1].strip("()[]"), word[2]
    return "", text


def _with_axes(labels: list[str]) -> list[str]:
    """The three values of "Gyro: 1, 2, 3" are its X, Y and Z."""
    named = [bool(_LETTER.search(label)) for label in labels] + [True]
    labels = list(labels)
    for i in range(len(labels) - 2):
        if named[i : i + 4] == [True, False, False, True]:
            labels[i : i + 3] = [f"{labels[i]} X", "Y", "Z"]
    return labels


def _grouped(labels: list[str], units: list[str], heading: str) -> list[_Value]:
    """The axes of "Accel X: 1, Y: 2, Z: 3 g" share its first word and its last."""
    groups: list[list[_Value]] = []
    heading, heading_unit = _tidy(heading)
    for text, unit in zip(labels, units, strict=True):
        label, bracketed = _tidy(text)
        group, _, name = label.rpartition(" ")
        if name.lower() not in _AXES:
            group, name = "", label
        value = _Value(group, name, unit or bracketed)
        if groups and _continues(groups[-1], value):
            groups[-1].append(value)
        else:
            groups.append([value])
    return [
        _Value(
            group[0].group or heading,
            value.name,
            value.unit or _shared_unit(group) or heading_unit,
        )
        for group in groups
        for value in group
    ]


def _continues(group: list[_Value], value: _Value) -> bool:
    """Whether the value has no label, or is the next axis of the same sensor."""
    if not value.name:
        return True
    axes = [one.name[-1:].lower() for one in (*group, value)]
    is_alike = value.name[:-1] == group[0].name[:-1] and value.group in ("", group[0].group)
    return is_alike and len(set(axes)) == len(axes) and all(axis in _AXES for axis in axes)


def _shared_unit(group: list[_Value]) -> str:
    stated = [value.unit for value in group if value.unit]
    return stated[0] if len(stated) == 1 and (group[0].unit or group[-1].unit) else ""


def _tidy(text: str) -> tuple[str, str]:
    """A label without its punctuation, and any unit in its brackets."""
    unit = next((found for found in _BRACKETED.finditer(text) if find_unit(found[1])), None)
    bare = text.replace(unit[0], " ") if unit else text
    return " ".join(_PUNCTUATION.sub(" ", bare).split()), unit[1] if unit else ""


def _is_acceleration(value: _Value) -> bool:
    if unit := find_unit(value.unit):
        return unit.quantity == "acceleration"
    return "acc" in value.group.lower() or value.group.lower() == "a"
