"""Finds each of a machine's channels among a file's columns."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from gearwarden.firmware_bridge.channels import find_label
from gearwarden.kernels.units import conversion, find_unit, without_detector
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Channel, Machine
from gearwarden.tools.recordings.contents import Column, Contents, listing, note, require_legible
from gearwarden.tools.recordings.labels import folded, split_suffix


class Match(NamedTuple):
    position: int
    unit: str | None


def find_column(contents: Contents, wanted: str) -> Match | None:
    """The one column of this name. Spelling is forgiven by degrees, the closest match winning."""

    def unit_beside_label(column: Column) -> str | None:
        # In "Temp (inlet)", asked for in full, the bracket is part of the name.
        in_label = column.unit and column.unit in (column.label or "")
        is_known = find_unit(without_detector(column.unit or ""))
        return None if in_label and not is_known else column.unit

    spellings: list[Callable[[str], str]] = [str.strip, str.casefold, folded]
    readings: list[Callable[[Column], tuple[str | None, str | None]]] = [
        lambda column: (column.label, unit_beside_label(column)),
        lambda column: (column.name, column.unit),
    ]
    attempts = [(spelling, reading) for spelling in spellings for reading in readings]
    attempts.append((folded, lambda c: (None, None) if c.unit else split_suffix(c.name or "")))
    for spelling, reading in attempts:
        key = spelling(wanted)
        found = [
            Match(position, unit)
            for position, (name, unit) in enumerate(map(reading, contents.columns))
            if name and key and spelling(name) == key
        ]
        if found:
            return _only(contents, wanted, found)
    return None


def match_channels(contents: Contents, machine: Machine, clock: Sequence[int]) -> list[Match]:
    """A column for every channel. `clock` are the columns that hold the time."""
    columns = contents.columns
    data = [i for i, column in enumerate(columns) if i not in clock and column.kind == "number"]
    is_named = any(columns[i].name for i in data)
    signals = [i for i in data if i not in {column.time_column for column in columns}]
    if contents.names_variables and len(signals) == len(machine.channels) == 1:
        # A lone variable is called "x" or "data", whichever sensor it came from.
        data, is_named = signals, machine.channels[0].column is not None
        only = machine.channels[0].name
        if columns[data[0]].name and not (is_named or find_column(contents, only)):
            note(contents.path, f"its only signal is read as channel {only!r}")
    if contents.names_labels and len(signals) == len(machine.channels):
        is_named = any(c.column or _by_label(contents, c) for c in machine.channels)
    matches = []
    for place, channel in enumerate(machine.channels):
        if contents.is_ours and (named := find_column(contents, channel.name)):
            match = named
        elif isinstance(channel.column, int):
            match = _by_number(contents, channel, channel.column)
        elif is_named:
            match = _by_name(contents, channel)
        elif place < len(data):
            match = Match(data[place], columns[data[place]].unit)
        else:
            raise InputError(
                f"{contents.path}: has no column for channel {channel.name!r}: it holds "
                f"{len(data)} and the machine has {len(machine.channels)}"
            )
        matches.append(match)
    _refuse_shared_columns(contents, machine, matches)
    unchosen = not is_named and machine.channels[0].column is None
    if unchosen and len(data) > len(matches) and machine.kind == "waveform":
        _refuse_counter(contents, machine.channels[0], data[0])
        note(
            contents.path,
            f"names none of its {len(data)} signals, so the channels take them from the left; "
            "column = N under a [[channel]] picks another",
        )
    return matches


def unit_conversion(contents: Contents, channel: Channel, match: Match) -> tuple[float, float]:
    units = match.unit or "", channel.unit
    bare = without_detector(units[0]), without_detector(units[1])
    # An RMS is no peak, so two stated detectors must agree.
    detectors = {folded(unit[len(rest) :]) for unit, rest in zip(units, bare, strict=True)} - {""}
    try:
        return conversion(*(units if len(detectors) > 1 else bare))
    except ValueError as error:
        require_legible(contents.path, units)
        raise InputError(
            f"{contents.path}: the unit of channel {channel.name!r} is wrong: {error}"
        ) from None


def column_titles(contents: Contents) -> str:
    return listing([c.label or c.name or "" for c in contents.columns if c.label or c.name], 20)


def _by_number(contents: Contents, channel: Channel, number: int) -> Match:
    if number > len(contents.columns):
        raise InputError(
            f"{contents.path}: channel {channel.name!r} is column {number}, "
            f"but the file has only {len(contents.columns)}"
        )
    return Match(number - 1, contents.columns[number - 1].unit)


def _by_name(contents: Contents, channel: Channel) -> Match:
    pattern = channel.column if isinstance(channel.column, str) else None
    match = pattern and (find_column(contents, pattern) or _by_pattern(contents, pattern))
    if match := match or find_column(contents, channel.name) or _by_label(contents, channel):
        return match
    require_legible(contents.path, (column.label or "" for column in contents.columns))
    titles = column_titles(contents)
    # Only offered: "temperature" need not be the "ambient temperature".
    word = re.compile(rf"(?<![^\W_]){re.escape(channel.name)}(?![^\W_])", re.IGNORECASE)
    alike = [column.name for column in contents.columns if word.search(column.name or "")]
    example = re.sub(r"\d{3,}", "*", str(alike[0])) if len(alike) == 1 else "..."
    advice = f'. Choose one with column = "{example}" under the [[channel]]'
    raise InputError(
        f"{contents.path}: has no column {pattern or channel.name!r} for channel "
        f"{channel.name!r}; it has {titles}{advice}"
    )


def _by_label(contents: Contents, channel: Channel) -> Match | None:
    """As the live stream does, which finds "x" at the end of the label "Raw x"."""
    if not contents.names_labels:
        return None
    wanted = channel.column if isinstance(channel.column, str) else channel.name
    found = find_label(wanted, [column.name or "" for column in contents.columns])
    return None if found is None else Match(found, contents.columns[found].unit)


def _by_pattern(contents: Contents, pattern: str) -> Match | None:
    glob = pattern.casefold().replace("[", "[[]")  # brackets hold units here, not choices
    found = [
        Match(position, column.unit)
        for position, column in enumerate(contents.columns)
        if any(text and fnmatchcase(text.casefold(), glob) for text in (column.name, column.label))
    ]
    return _only(contents, pattern, found) if found else None


def _only(contents: Contents, wanted: str, found: list[Match]) -> Match:
    if len(found) > 1:
        titles = listing([contents.title(match.position) for match in found])
        raise InputError(
            f"{contents.path}: {wanted!r} fits more than one column ({titles}); "
            "choose one by its full name or its position"
        )
    return found[0]


def _refuse_shared_columns(contents: Contents, machine: Machine, matches: list[Match]) -> None:
    """One column may feed a waveform and its RMS, but it is never two sensors."""
    seen: dict[tuple[int, str], str] = {}
    for channel, match in zip(machine.channels, matches, strict=True):
        first = seen.setdefault((match.position, channel.role), channel.name)
        if first != channel.name:
            raise InputError(
                f"{contents.path}: channels {first!r} and {channel.name!r} would both be read "
                f"from {contents.title(match.position)!r}"
            )


def _refuse_counter(contents: Contents, channel: Channel, position: int) -> None:
    """With no names to go by, a clock in the first column must not pass for vibration."""
    if contents.cells is None and contents.columns[position].sample_rate:
        return
    values = contents.first_block([position])[:, 0]
    steps = np.diff(values)
    if len(steps) > 8 and np.mean(steps >= 0) > 0.99:
        raise InputError(
            f"{contents.path}: column {position + 1} is a clock or a counter, not channel "
            f"{channel.name!r}; give each [[channel]] its column = N, or set time_column "
            "under [recording]"
        )
