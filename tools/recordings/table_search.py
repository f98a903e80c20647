"""Finds the table in rows of cells: where its data starts, and what each column holds."""

import re
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, pairwise, starmap, zip_longest
from pathlib import Path

from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings import cells, titles
from gearwarden.tools.recordings.axes import is_time
from gearwarden.tools.recordings.cells import Cell, is_blank, is_missing, is_number
from gearwarden.tools.recordings.contents import MAX_COLUMNS, Column, DamagedRecording, Kind, note
from gearwarden.tools.recordings.headings import Heading, find_heading
from gearwarden.tools.recordings.oscilloscopes import (
    settings_beside_data,
    settings_in_heading,
    with_scope_columns,
)
from gearwarden.tools.recordings.rows import (
    Row,
    as_texts,
    column_kind,
    is_filler,
    is_footer,
    row_shape,
)
from gearwarden.tools.recordings.table_cells import TableCells

HEAD_ROWS = 540  # what is looked at; titles may take 500 of them
BODY_ROWS = 24

_SETTING_ROW = re.compile(
    r"(sensitivity|gain|offset|range|scal(e|ing)|sampl(e|ing)[ _]?(rate|freq))\b.*", re.IGNORECASE
)
_DATA_MARK = re.compile(r"\W*(data|daten|(begin|start)[ _](of[ _])?data)\W*", re.IGNORECASE)


def find_table(
    path: Path, rows: Sequence[Row], settings: RecordingSettings, usual_decimal: str | None = None
) -> TableCells:
    """`rows` are the first HEAD_ROWS of the file, or all of them."""
    rows, beside = settings_beside_data(rows)
    rows, stated_in_heading = settings_in_heading(rows)
    rows, cell_units = _without_units(rows)
    body = _body(path, rows)
    width = len(body[0])
    kinds = [column_kind(column) for column in zip(*body, strict=True)]
    valued = [i for i, kind in enumerate(kinds) if kind not in ("text", None)]
    if not valued:
        raise DamagedRecording(f"{path}: holds no column of numbers")
    first_row = 1 if _numbers_the_columns(rows) else _find_data(path, rows, valued)
    above, data = rows[:first_row], rows[first_row:]
    _note_short_first_row(path, above, valued)
    heading = _if_it_fits(path, find_heading(above, body, valued), body, valued, first_row)

    kinds = _with_sparse_columns(kinds, data, len(heading.names))
    columns = _columns(heading, kinds, valued, cell_units)
    lines = [" ".join(as_texts(row)) for row in above] + stated_in_heading
    columns = with_scope_columns(_with_titles(columns, lines), beside)
    sample = [row for row in data[:BODY_ROWS] if len(row) == width] + body
    decimals = _decimal_marks(sample, valued, usual_decimal, len(columns))
    return TableCells(
        path,
        first_row,
        width,
        columns,
        [settings.decimal or mark for mark in decimals],
        empty=frozenset(i for i, kind in enumerate(kinds) if not kind),
        heading=heading.rows,
    )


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


def _body(path: Path, rows: Sequence[Row]) -> list[Row]:
    """The last few rows that hold a number and are of the usual width: the likeliest data."""
    numeric = (
        row for row in reversed(rows) if any(map(is_number, row)) and not is_footer(row, len(row))
    )
    last = list(islice(numeric, BODY_ROWS))
    if not last:
        raise DamagedRecording(f"{path}: holds no rows of numbers")
    width = Counter(map(len, last)).most_common(1)[0][0]
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: has {width:,} columns; the limit is {MAX_COLUMNS:,}")
    return [row for row in reversed(last) if len(row) == width]


def _numbers_the_columns(rows: Sequence[Row]) -> bool:
    """Whether the first row is 0,1,2..., as pandas writes it over columns with no names."""
    counting = [str(i) for i in range(len(rows[0]))]
    return len(rows[0]) > 1 and as_texts(rows[0]) == counting and "." in "".join(as_texts(rows[-1]))


def _find_data(path: Path, rows: Sequence[Row], valued: list[int]) -> int:
    """Where the data starts. Metadata such as "Rate,12800" looks like data, but not for long."""
    marks = (i for i, row in enumerate(rows[:-2][:100]) if row and _is_data_mark(row))
    below = islice(enumerate(rows), next(marks, 0) if len(valued) > 1 else 0, None)
    shaped = ((i, row_shape(row, valued)) for i, row in below if not is_filler(row))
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


def _note_short_first_row(path: Path, above: Sequence[Row], valued: list[int]) -> None:
    """Logging often begins in the middle of a line."""
    for number, row in enumerate(above, 1):
        if not is_filler(row):
            if any(map(is_number, row)) and not row_shape(row, valued).words:
                note(path, f"line {number} holds fewer values than the rest, and is left out")
            else:
                return


def _if_it_fits(
    path: Path, heading: Heading, body: list[Row], valued: list[int], first_row: int
) -> Heading:
    """Too few names are a title, unless decimal commas have split the values."""
    if not 0 < len(heading.names) <= valued[-1]:
        return heading
    if any("." in cell for row in body for cell in as_texts(row)):
        return heading._replace(names=[])
    raise InputError(
        f"{path}, line {first_row + 1}: has {len(body[0])} values under {len(heading.names)} "
        "names; if commas mark its decimals, save it with semicolons between the columns"
    )


def _with_sparse_columns(
    kinds: list[Kind | None], data: Sequence[Row], names: int
) -> list[Kind | None]:
    """A column that is blank in the last rows may show its kind further up."""
    return [
        kind or column_kind([row[position] for row in data if position < len(row)])
        for position, kind in enumerate([*kinds, *[None] * (names - len(kinds))])
    ]


def _columns(
    heading: Heading, kinds: list[Kind | None], valued: list[int], cell_units: dict[int, str]
) -> list[Column]:
    columns = []
    for position, kind in enumerate(kinds):
        label, name, unit = heading.describe(position)
        unit = unit or cell_units.get(position)
        is_margin = not label and position > valued[-1]
        columns.append(
            Column(kind="text")
            if is_margin
            else Column(name or None, unit, kind or "number", label)
        )
    return columns


def _with_titles(columns: list[Column], lines: list[str]) -> list[Column]:
    """With the rate and the unit that the lines above the table state."""
    rate, unit = titles.stated_rate(lines), titles.stated_unit(lines)
    unread = None if rate else titles.unread_rate(lines)
    return [
        replace(
            column,
            unit=column.unit or (None if is_time(column) else unit),
            sample_rate=rate,
            unread_rate=unread,
        )
        for column in columns
    ]


def _decimal_marks(
    sample: list[Row], valued: list[int], usual: str | None, count: int
) -> list[str | None]:
    """Each column's own, else its neighbours', else what is usual for the delimiter."""
    marks = [cells.decimal_mark(column) for column in zip(*sample, strict=True)]
    has_commas = any("," in str(row[i]) for row in sample for i in valued)
    common = next(filter(None, marks), usual if has_commas else None)
    return [mark or common for mark in [*marks, *[None] * (count - len(marks))]]
