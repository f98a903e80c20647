"""Finds the names and units of a table's columns in the rows above its data."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from gearwarden.kernels.units import find_unit
from gearwarden.tools.recordings.cells import is_blank, is_number
from gearwarden.tools.recordings.labels import clean_unit, split_label
from gearwarden.tools.recordings.rows import Row, as_texts, is_filler, row_shape
from gearwarden.tools.recordings.titles import UNIT_WORD

UNIT_ROW = re.compile(UNIT_WORD, re.IGNORECASE)
_NAMES_MARK = re.compile(r"\W*(headers?|legend|columns|fields|names|channels)\W*", re.IGNORECASE)


class Heading(NamedTuple):
    names: list[str]
    units: list[str]
    rows: list[Row]  # as they stand in the file

    def describe(self, position: int) -> tuple[str, str, str | None]:
        """A column's label, and the name and unit that it stands for."""
        label = self.names[position] if position < len(self.names) else ""
        name, unit = split_label(label)
        stated = self.units[position] if position < len(self.units) else ""
        if not clean_unit(stated) or UNIT_ROW.fullmatch(stated):
            return label, name, unit
        # Over a row that says °C, the end of "Winding (A)" is no unit.
        own, below = find_unit(unit or ""), find_unit(stated)
        is_unit = own and (not below or own.quantity == below.quantity)
        return label, name if is_unit else label, clean_unit(stated)


def find_heading(above: Sequence[Row], body: Sequence[Row], valued: list[int]) -> Heading:
    """`body` is a sample of the data, and `valued` its columns that hold numbers or times."""
    width = len(body[0])
    rows = _heading_rows(above, valued, width)
    names, units = _names_and_units(list(map(as_texts, rows)), valued)
    if valued[0] == 0 and (listed := _listed_names(above, body)):
        names, units = listed, []
    if len(names) == width - 1 == valued[-1] > 0 and _counts_rows(body):  # as R saves a table
        names, units = ["", *names], units and ["", *units]
    if names and not units and _is_title(names, len(valued)):
        names = []
    if not units:
        others = [as_texts(row) for row in above if len(row) == width]
        units = _units_elsewhere([texts for texts in others if texts != names], valued)
    if names:
        names = [names[0].lstrip("#%; "), *names[1:]]
    return Heading(names, units, rows)


def _heading_rows(above: Sequence[Row], valued: list[int], width: int) -> list[Row]:
    """The rows of names and units above the data."""
    heading: list[Row] = []
    passed_over = False
    for row in reversed(above):
        shape = row_shape(row, valued)
        sparse_units = not heading and not shape.values and _has_unit(as_texts(row))
        is_remark = is_filler(row) and len(row) != width
        # Names must not be lost behind a row that we cannot place: position would then decide.
        is_certain = (shape.is_full and shape.words > 1) or not passed_over
        if (shape.is_heading or sparse_units) and is_certain and not is_remark:
            heading.insert(0, row)
        elif heading:
            break
        else:
            passed_over |= not is_filler(row) and bool(shape.values or shape.words)
    return heading


def _names_and_units(heading: list[list[str]], valued: list[int]) -> tuple[list[str], list[str]]:
    for names, units in pairwise(heading):
        named = {names[i] for i in valued if i < len(names) and names[i]}
        if any(units[len(names) :]) or len(named) < len(valued) - (not names[0]):
            continue  # a title, or group names that span columns
        stated = [unit for unit in units if unit]
        known = sum(_has_unit([unit]) or not clean_unit(unit) for unit in stated)
        if (
            2 * known > len(stated)
            or len(set(stated)) < len(stated)
            or (known and "" in units[:-1])
        ):
            return names, units
    if not heading:
        return [], []
    last = heading[-1]
    if len(heading) == 1 and len(set(last)) < len(last) and all(map(find_unit, last)):
        return [], last
    if len(heading) > 1:  # a name that spans both rows stands in the upper one
        upper = heading[-2]
        last = [name or (upper[i] if i < len(upper) else "") for i, name in enumerate(last)]
    return last, []


def _listed_names(above: Sequence[Row], body: Sequence[Row]) -> list[str]:
    """Names that follow a word such as "Legend", and so stand one place right of their columns."""
    width = max(i + 1 for row in body for i, cell in enumerate(row) if not is_blank(cell))
    for texts in map(as_texts, reversed(above)):
        is_marked = len(texts) > width and _NAMES_MARK.fullmatch(texts[0])
        listed = texts[1 : width + 1]
        if is_marked and all(listed) and not any(map(is_number, listed)):
            return listed
    return []


def _is_title(names: list[str], columns: int) -> bool:
    """Whether the row above a table with no header only looks like one."""
    if columns == len(names) == 1:
        return bool(re.search(r"[:=]\s*\d", names[0]))  # "Length: 6 s"
    is_alone = columns > 1 and not any(names[1:])
    return is_alone and bool(re.search(r"[\s:=]", names[0])) and not split_label(names[0])[1]


def _counts_rows(body: Sequence[Row]) -> bool:
    firsts = [as_texts(row)[0] for row in body]
    steps = (a.isdecimal() and b == str(int(a) + 1) for a, b in pairwise(firsts))
    return len(firsts) > 2 and all(steps)


def _has_unit(texts: list[str]) -> bool:
    return any(find_unit(text) or text[:1] + text[-1:] in ("[]", "()") for text in texts)


def _units_elsewhere(above: list[list[str]], valued: list[int]) -> list[str]:
    """A row of units that does not stand right under the names, as in a block of metadata."""
    for texts in reversed(above):
        is_labelled = UNIT_ROW.fullmatch(texts[0])
        stated = [texts[i] for i in valued if i or not is_labelled]
        if len(stated) > 1 and all(stated if is_labelled else map(find_unit, stated)):
            return texts
    return []
