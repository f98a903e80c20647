"""What one row or column of cells holds: values, words, or nothing that matters."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gearwarden.tools.recordings import dates
from gearwarden.tools.recordings.cells import Cell, is_blank, is_missing, is_number
from gearwarden.tools.recordings.contents import Kind

Row = Sequence[Cell]

_SUMMARY = re.compile(
    r"\W*((grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|durchschnitt|moyenne|"
    r"median|min(imum)?|max(imum)?|std?\.? ?dev|std|standard ?(deviation|abweichung)|count)\W*",
    re.IGNORECASE,
)


def is_filler(row: Row) -> bool:
    """An empty row, a comment or a code fence."""
    if row and isinstance(row[0], str) and row[0][:1].isalnum():
        return False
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
    return width > 1 and len(filled) == 1 and cell_kind(filled[0]) == "text"


def cell_kind(cell: Cell) -> Kind | None:
    if is_number(cell):
        return "number"
    if is_missing(cell):
        return None
    return "date" if dates.is_date(cell) else "clock" if dates.is_clock(cell) else "text"


def column_kind(column: Sequence[Cell]) -> Kind | None:
    kinds = Counter(kind for cell in reversed(column) if (kind := cell_kind(cell)))
    return kinds.most_common(1)[0][0] if kinds else None


def as_texts(row: Row) -> list[str]:
    return [cell.strip() if isinstance(cell, str) else f"{cell:.12g}" for cell in row]


class RowShape(NamedTuple):
    """What one row has in the columns that hold values further down."""

    values: int
    words: int
    is_full: bool
    is_heading: bool

    @property
    def is_clean(self) -> bool:
        return self.is_full and self.values > 0 and not self.words


def row_shape(row: Row, valued: list[int]) -> RowShape:
    found = [row[i] for i in valued if i < len(row)]
    kinds = [cell_kind(cell) for cell in found]
    words = kinds.count("text")
    values = len(kinds) - words - kinds.count(None)
    filled = sum(not is_blank(cell) for cell in found)
    is_heading = not values and words > 0 and 2 * filled >= len(valued)
    return RowShape(values, words, len(found) == len(valued), is_heading)
