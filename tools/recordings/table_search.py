"""Finds the table in rows of cells: titles above it, its header, its units and its data."""

import math
import re
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise, starmap, zip_longest
from pathlib import Path
from typing import NamedTuple

from gearwarden.kernels.units import conversion, find_unit
from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings import cells, dates
from gearwarden.tools.recordings.cells import Cell, is_blank, is_missing, is_number
from gearwarden.tools.recordings.contents import (
    MAX_COLUMNS,
    Column,
    DamagedRecording,
    Kind,
    encoding_advice,
)
from gearwarden.tools.recordings.labels import clean_unit, split_label

HEAD_ROWS = 540  # what is looked at; titles may take 500 of them
BODY_ROWS = 24

Row = Sequence[Cell]

_SUMMARY = re.compile(
    r"\W*((grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|durchschnitt|moyenne|"
    r"median|min(imum)?|max(imum)?|std?\.? ?dev|std|standard ?(deviation|abweichung)|count)\W*",
    re.IGNORECASE,
)
_STATED_RATE = re.compile(
    r"(?:\bsampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?)|\bscan rate|\bfs\b|^\W*rate|abtastrate)"
    r"[\s_(\[]*(k?hz|k?s/s|sps)?[\s)\]:=]*(\d+(?:[.,]\d+)*(?:e\+?\d+)?)\s*([a-z/]*)",
    re.IGNORECASE,
)
_RATE_UNITS = {"": 1, "hz": 1, "s/s": 1, "sps": 1, "samples/s": 1, "khz": 1e3, "ks/s": 1e3}
_STATED_INTERVAL = re.compile(
    r"(?:\bsampl(?:e|ing)[ _]?(?:interval|period)|\bdelta[ _]?t|\bdt)"
    r"[\s_(\[]*([a-zµ]*)[\s)\]:=]+(\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)\s*([a-zµ]*)",
    re.IGNORECASE,
)
_UNIT_WORD = (
    r"\W*(?:(?:channel|signal|data|engineering|vertical|y)[ _-]?)?"
    r"(?:units?|einheit(?:en)?|unités?)[\s:=]*"
)
_STATED_UNIT = re.compile(rf"{_UNIT_WORD}[\s:=](\S+)\s*", re.IGNORECASE)
_UNIT_ROW = re.compile(_UNIT_WORD, re.IGNORECASE)
_SETTING_ROW = re.compile(
    r"(sensitivity|gain|offset|range|scal(e|ing)|sampl(e|ing)[ _]?(rate|freq))\b.*", re.IGNORECASE
)

_DATA_MARK = re.compile(r"\W*(data|daten|(begin|start)[ _](of[ _])?data)\W*", re.IGNORECASE)
_NAMES_MARK = re.compile(r"\W*(headers?|legend|columns|fields|names|channels)\W*", re.IGNORECASE)


@dataclass
class Layout:
    path: Path
    first_row: int  # of the data, from 0
    width: int  # cells in a usual row
    columns: list[Column]
    decimals: list[str | None]
    day_first: bool = False
    row_word: str = "line"
    # Empty as far as we have looked, so perhaps a column for remarks, which are no damage.
    empty: frozenset[int] = frozenset()
    heading: Sequence[Row] = ()

    def holds_data(self, row: Row) -> bool:
        """Loggers repeat their header when they restart, and so do files joined end to end."""
        return not is_filler(row) and row not in self.heading

    def numbers(self, row: Row, row_number: int, positions: Sequence[int]) -> list[float]:
        """The chosen cells of one row. The error names the cell that is no number."""
        values = []
        for position in positions:
            cell = row[position] if position < len(row) else ""
            try:
                values.append(self.value(cell, position))
            except ValueError as error:
                raise self._refusal(cell, position, row_number, error) from None
        return values

    def value(self, cell: Cell, position: int) -> float:
        kind = self.columns[position].kind
        if position in self.empty and _kind(cell) != "number":
            return math.nan
        if kind not in ("date", "clock"):
            try:
                return cells.parse_number(cell, self.decimals[position])
            except ValueError:
                quantity, unit = cells.split_quantity(cell), self.columns[position].unit
                if not (quantity and unit):
                    raise
            scale, offset = conversion(quantity[1], unit)
            return cells.parse_number(quantity[0], self.decimals[position]) * scale + offset
        if is_missing(cell):
            return math.nan
        if kind == "clock":
            return dates.parse_clock(str(cell))
        return dates.parse_date(str(cell), self.day_first)

    def settle_day_order(self, rows: Iterable[Row], settings: RecordingSettings) -> None:
        """Decide what 01/02/2026 means, or mark the column as ambiguous."""
        date, clock = (
            next((i for i, column in enumerate(self.columns) if column.kind == kind), None)
            for kind in ("date", "clock")
        )
        if date is None or settings.day_first is not None:
            self.day_first = bool(settings.day_first)
            return
        stamps = (
            (str(row[date]), "" if clock is None else str(row[clock]))
            for row in rows
            if max(date, clock or 0) < len(row) and dates.is_date(row[date])
        )
        self.day_first, doubtful = dates.day_order(stamps, dates.time_in_name(self.path))
        self.columns[date] = replace(self.columns[date], ambiguous=doubtful)

    def _refusal(self, cell: Cell, position: int, row_number: int, error: ValueError) -> InputError:
        column = self.columns[position]
        place = f"{self.path}, {self.row_word} {row_number}, column {column.name or position + 1!r}"
        shown = repr(str(cell).strip()[:40])
        if isinstance(error, cells.AmbiguousNumber):
            return InputError(
                f"{place}: the comma in {shown} could mark decimals or thousands; "
                'set decimal = "," or "." under [recording]'
            )
        wanted = {"date": "a date", "clock": "a time of day"}.get(column.kind, "a number")
        if cells.split_quantity(cell):
            wanted += f" in {column.unit}" if column.unit else "; put the unit in the header"
        return DamagedRecording(f"{place}: {shown} is not {wanted}{encoding_advice(shown)}")


def is_filler(row: Row) -> bool:
    """An empty row, a comment or a code fence."""
    first = next((cell for cell in row if not is_blank(cell)), None)
    if not isinstance(first, str):
        return first is None
    text = first.strip()
    if re.fullmatch(r"#[\w-]*\d[\w-]*", text) and any(map(is_number, row)):
        return False  # a serial number such as #12
    return text.startswith(("#", ";", "```", "//")) and not is_missing(text)


def is_footer(row: Row, width: int) -> bool:
    """Whether a row at the very end is a total or a remark, not data."""
    filled = [cell for cell in row if not is_blank(cell)]
    if is_filler(row) or _SUMMARY.fullmatch(str(filled[0])):
        return True
    return width > 1 and len(filled) == 1 and _kind(filled[0]) == "text"


def find_layout(
    path: Path, rows: Sequence[Row], settings: RecordingSettings, usual_decimal: str | None = None
) -> Layout:
    """`rows` are the first HEAD_ROWS of the file, or all of them."""
    rows, cell_units = _without_units(rows)
    body = _body(rows)
    if not body:
        advice = encoding_advice("".join(_texts(rows[-1]))) if rows else ""
        raise DamagedRecording(f"{path}: holds no rows of numbers{advice}")
    width = Counter(len(row) for row in reversed(body)).most_common(1)[0][0]
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: has {width:,} columns; the limit is {MAX_COLUMNS:,}")
    body = [row for row in body if len(row) == width]
    kinds = [_column_kind(column) for column in zip(*body, strict=True)]
    valued = [i for i, kind in enumerate(kinds) if kind not in ("text", None)]
    if not valued:
        raise DamagedRecording(f"{path}: holds no column of numbers")
    first_row = 1 if _numbers_the_columns(rows) else _find_data(path, rows, valued)
    heading = _find_heading(rows, first_row, valued, width)
    names, units = _names_and_units([_texts(rows[i]) for i in heading], valued)
    if valued[0] == 0 and (listed := _listed_names(rows[:first_row], body)):
        names, units = listed, []
    if len(names) == width - 1 > 0 and _counts_rows(body):  # as R saves a table
        names, units = ["", *names], units and ["", *units]
    if names and not units and _is_title(names, len(valued)):
        names = []
    above = [_texts(row) for row in rows[:first_row] if len(row) == width]
    units = units or _units_elsewhere([texts for texts in above if texts != names], valued)
    names = [name.lstrip("#%; ") if i == 0 else name for i, name in enumerate(names)]
    if names and len(names) <= valued[-1]:
        if any("." in cell for row in body for cell in _texts(row)):
            names = []  # a title, then
        else:
            raise InputError(
                f"{path}, line {first_row + 1}: has {width} values under {len(names)} names; "
                "if commas mark its decimals, save it with semicolons between the columns"
            )

    preamble = [" ".join(_texts(row)) for row in rows[:first_row]]
    rate = _stated_rate(preamble) or _rate_from_interval(preamble)
    common_unit = _stated_unit(preamble)
    sample = [row for row in rows[first_row : first_row + BODY_ROWS] if len(row) == width] + body
    marks = [cells.decimal_mark(column) for column in zip(*sample, strict=True)]
    usual = next((mark for mark in marks if mark), None)
    if usual is None and any("," in str(row[i]) for row in sample for i in valued):
        usual = usual_decimal
    columns, empty = [], set()
    for position in range(max(width, len(names))):
        label = names[position] if position < len(names) else ""
        name, unit = split_label(label)
        stated = units[position] if position < len(units) else ""
        if clean_unit(stated) and not _UNIT_ROW.fullmatch(stated):
            # Over a row that says °C, the end of "Winding (A)" is no unit.
            own, below = find_unit(unit or ""), find_unit(stated)
            is_unit = own and (not below or own.quantity == below.quantity)
            name, unit = name if is_unit else label, clean_unit(stated)
        seen = kinds[position] if position < width else None
        seen = seen or _column_kind([r[position] for r in rows[first_row:] if position < len(r)])
        if not seen:
            empty.add(position)
        kind = seen or "number"
        unit = unit or cell_units.get(position)
        if label or position in valued or kind == "text" or position < max(valued):
            columns.append(Column(name or None, unit or common_unit, kind, label, sample_rate=rate))
        else:
            columns.append(Column(kind="text"))
    marks += [None] * (len(columns) - width)
    decimals = [settings.decimal or mark or usual for mark in marks]
    titles = [rows[i] for i in heading]
    return Layout(path, first_row, width, columns, decimals, empty=frozenset(empty), heading=titles)


def _without_units(rows: Sequence[Row]) -> tuple[Sequence[Row], dict[int, str]]:
    """Bare numbers, and the units of the columns in which most cells read like "0.3 g"."""
    units = {}
    for position, column in enumerate(zip_longest(*rows[-BODY_ROWS:], fillvalue="")):
        stated = [found[1] for found in map(cells.split_quantity, column) if found]
        if len(stated) > max(1, sum(not is_missing(cell) for cell in column) // 2):
            units[position] = Counter(stated).most_common(1)[0][0]

    def bare(position: int, cell: Cell) -> Cell:
        found = position in units and cells.split_quantity(cell)
        return found[0] if found else cell

    return [list(starmap(bare, enumerate(row))) for row in rows] if units else rows, units


def _listed_names(above: Sequence[Row], body: Sequence[Row]) -> list[str]:
    """Names that follow a word such as "Legend", and so stand one place right of their columns."""
    width = max(i + 1 for row in body for i, cell in enumerate(row) if not is_blank(cell))
    for texts in map(_texts, reversed(above)):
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
    firsts = [_texts(row)[0] for row in body]
    steps = (a.isdecimal() and b == str(int(a) + 1) for a, b in pairwise(firsts))
    return len(firsts) > 2 and all(steps)


def _body(rows: Sequence[Row]) -> list[Row]:
    """The last few rows that hold a number: the likeliest to be data."""
    body: list[Row] = []
    for row in reversed(rows):
        if any(map(is_number, row)) and not is_footer(row, len(row)):
            body.append(row)
            if len(body) == BODY_ROWS:
                break
    return body[::-1]


def _kind(cell: Cell) -> Kind | None:
    if is_number(cell):
        return "number"
    if is_missing(cell):
        return None
    return "date" if dates.is_date(cell) else "clock" if dates.is_clock(cell) else "text"


def _column_kind(column: Sequence[Cell]) -> Kind | None:
    kinds = Counter(kind for cell in reversed(column) if (kind := _kind(cell)))
    return kinds.most_common(1)[0][0] if kinds else None


def _texts(row: Row) -> list[str]:
    return [cell.strip() if isinstance(cell, str) else f"{cell:.12g}" for cell in row]


class _Shape(NamedTuple):
    """What one row has in the columns that hold values further down."""

    values: int
    words: int
    is_full: bool
    is_heading: bool

    @property
    def is_clean(self) -> bool:
        return self.is_full and self.values > 0 and not self.words


def _shape(row: Row, valued: list[int]) -> _Shape:
    found = [row[i] for i in valued if i < len(row)]
    kinds = [_kind(cell) for cell in found]
    words = kinds.count("text")
    values = len(kinds) - words - kinds.count(None)
    filled = sum(not is_blank(cell) for cell in found)
    is_heading = not values and words > 0 and 2 * filled >= len(valued)
    return _Shape(values, words, len(found) == len(valued), is_heading)


def _find_data(path: Path, rows: Sequence[Row], valued: list[int]) -> int:
    """Where the data starts. Metadata such as "Rate,12800" looks like data, but not for long."""
    marks = (i for i, row in enumerate(rows[:-2][:100]) if row and _is_data_mark(row))
    below = islice(enumerate(rows), next(marks, 0) if len(valued) > 1 else 0, None)
    shaped = ((i, _shape(row, valued)) for i, row in below if not is_filler(row))
    ahead = deque(islice(shaped, 5))
    under_heading = False
    while ahead:
        index, shape = ahead[0]
        # A row with one bad cell still counts, so that the cell gets reported.
        plausible = shape.values > (0 if under_heading else shape.words)
        is_setting = shape.words and _SETTING_ROW.fullmatch(str(rows[index][0]))
        if plausible and not is_setting and (shape.is_full or under_heading):
            following = [later for _, later in ahead if later.values or len(valued) > 1]
            clean = sum(later.is_clean for later in following)
            headed = any(a.is_heading and a.is_full and b.values for a, b in pairwise(following))
            if 2 * clean >= len(following) - 1 and not headed:
                return index
        under_heading = shape.is_heading
        ahead.popleft()
        ahead.extend(islice(shaped, 1))
    raise DamagedRecording(f"{path}: holds no table of numbers")


def _is_data_mark(row: Row) -> bool:
    return bool(_DATA_MARK.fullmatch(str(row[0]))) and all(map(is_blank, row[1:]))


def _find_heading(rows: Sequence[Row], first_row: int, valued: list[int], width: int) -> list[int]:
    """The rows of names and units above the data."""
    heading: list[int] = []
    passed_over = False
    for index in reversed(range(first_row)):
        row = rows[index]
        shape = _shape(row, valued)
        sparse_units = not heading and not shape.values and _has_unit(_texts(row))
        is_remark = is_filler(row) and len(row) != width
        # Names must not be lost behind a row that we cannot place: position would then decide.
        is_certain = (shape.is_full and shape.words > 1) or not passed_over
        if (shape.is_heading or sparse_units) and is_certain and not is_remark:
            heading.insert(0, index)
        elif heading:
            break
        else:
            passed_over |= not is_filler(row) and bool(shape.values or shape.words)
    return heading


def _numbers_the_columns(rows: Sequence[Row]) -> bool:
    """Whether the first row is 0,1,2..., as pandas writes it over columns with no names."""
    counting = [str(i) for i in range(len(rows[0]))]
    return len(rows[0]) > 1 and _texts(rows[0]) == counting and "." in "".join(_texts(rows[-1]))


def _has_unit(texts: list[str]) -> bool:
    return any(find_unit(text) or text[:1] + text[-1:] in ("[]", "()") for text in texts)


def _units_elsewhere(above: list[list[str]], valued: list[int]) -> list[str]:
    """A row of units that does not stand right under the names, as in a block of metadata."""
    for texts in reversed(above):
        is_labelled = _UNIT_ROW.fullmatch(texts[0])
        stated = [texts[i] for i in valued if i or not is_labelled]
        if len(stated) > 1 and all(stated if is_labelled else map(find_unit, stated)):
            return texts
    return []


def _names_and_units(heading: list[list[str]], valued: list[int]) -> tuple[list[str], list[str]]:
    for names, units in pairwise(heading):
        named = {names[i] for i in valued if i < len(names) and names[i]}
        if len(names) < len(units) or len(named) < len(valued) - (not names[0]):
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


def _stated_rate(preamble: list[str]) -> float | None:
    for line in preamble:
        found = _STATED_RATE.search(line[:1000])
        scale = found and _RATE_UNITS.get((found[1] or found[3]).lower())
        if found and scale:
            # Nobody samples at 12.800 Hz, so without "kHz" that is twelve thousand.
            mark = ("," if "," in found[2] else ".") if scale > 1 else "."
            try:
                return cells.parse_number(found[2], mark) * scale or None
            except ValueError:
                continue
    return None


def _rate_from_interval(preamble: list[str]) -> float | None:
    for line in preamble:
        found = _STATED_INTERVAL.search(line[:1000])
        unit = found and find_unit(found[1] or found[3])
        if found and unit and unit.quantity == "time":
            interval = float(found[2].replace(",", ".")) * unit.scale
            return float(f"{1 / interval:.9g}") if interval else None
    return None


def _stated_unit(preamble: list[str]) -> str | None:
    stated = (_STATED_UNIT.fullmatch(line[:1000]) for line in preamble)
    return next((found[1] for found in stated if found and find_unit(found[1])), None)
