"""Numbers as loggers, spreadsheets and people write them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np

from gearwarden.kernels.units import find_unit
from gearwarden.models.arrays import Float64s

Cell = str | float

_MISSING = {"", "-", "--", "---", "–", "—", "?", "na", "n/a", "n.a.", "nan", "null", "none"}
MISSING_SPELLINGS = ["", "NA", "N/A", "n/a", "NULL", "null", "#N/A", "-"]
# A spreadsheet's errors, and what instruments write for a value beyond their range.
_NO_VALUE = re.compile(
    r"#(n/a|[a-z/0]+[!?])|[+-]?(∞|ovf|ovld|o\.?l\.?|(over|under)[ _-]?(range|load|flow)?"
    r"|1[.,]#(inf|ind|qnan)\d*|\*{3,}|\+{3,}|-{4,})"
)
_FLAGS = {"true": 1.0, "false": 0.0}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([,' ’]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([.' ’]\d{3})+(,\d*)?"),
}
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

# Without a space or a decimal mark, "12A" or "3d" is likelier a name than a quantity.
_QUANTITY = re.compile(r"([^\w\s]?\d+(?:[.,]\d+)*(?:[eE][+-]?\d+)?)(\s*)([^\d\s.,].{0,11})")


class AmbiguousNumber(ValueError):
    pass


def _tidy(cell: str) -> str:
    text = cell.strip().lower()
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").removeprefix("±")
    if len(text) > 1 and text[-1] == "-" and text[-2].isdigit():
        return "-" + text[:-1]
    if text.startswith("(") and text.endswith(")"):
        return "-" + text[1:-1]
    return text


def is_blank(cell: Cell) -> bool:
    return isinstance(cell, str) and not cell.strip()


def is_missing(cell: Cell) -> bool:
    if not isinstance(cell, str):
        return False
    text = cell.strip().lower()
    return text in _MISSING or bool(_NO_VALUE.fullmatch(text))


def is_number(cell: Cell) -> bool:
    if not isinstance(cell, str) or _NUMBER.fullmatch(cell):
        return True
    try:
        return not math.isnan(parse_number(cell, None))
    except ValueError as error:
        return isinstance(error, AmbiguousNumber)


def split_quantity(cell: Cell) -> tuple[str, str] | None:
    """The number and the unit in "0.3 g"."""
    found = _QUANTITY.fullmatch(cell.strip()) if isinstance(cell, str) else None
    if not found or (found[1].isdigit() and not found[2] and found[3].isalpha()):
        return None
    return (found[1], found[3]) if find_unit(found[3]) and is_number(found[1]) else None


def is_measurement(cell: Cell) -> bool:
    return is_number(cell) or split_quantity(cell) is not None


def parse_number(cell: Cell, decimal: str | None) -> float:
    """NaN for a missing value. `decimal` settles only what could be read both ways: 1,234."""
    if not isinstance(cell, str):
        return cell
    if decimal != "," and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    if is_missing(cell):
        return math.nan
    text = _tidy(cell)
    if _EITHER_WAY.fullmatch(text):
        if decimal is None and "," in text:
            raise AmbiguousNumber
        if decimal and decimal not in text:
            return float(re.sub("[.,]", "", text))
    if _NUMBER.fullmatch(text) or text.lstrip("+-") in ("inf", "infinity"):
        return float(text.replace(",", "."))
    for mark, grouped in _GROUPED.items():
        if grouped.fullmatch(text):
            return float(re.sub(rf"[^\d{mark}+-]", "", text).replace(",", "."))
    if text in _FLAGS:
        return _FLAGS[text]
    raise ValueError


def plain_numbers(column: Sequence[Cell], decimal: str | None) -> Float64s:
    """A whole column at once. Raises ValueError where `parse_number` must look at each cell."""
    try:
        text = "\n".join(cast(Sequence[str], column))
    except TypeError:  # a workbook's cells, most of which are numbers already
        if any(isinstance(cell, str) for cell in column):
            raise ValueError from None
        return np.array(column, np.float64)
    if "_" in text or (decimal == "," and "." in text):
        raise ValueError
    if decimal == ",":
        column = [str(cell).replace(",", ".") for cell in column]
    return np.array(column, np.float64)


def decimal_mark(cells: Iterable[Cell]) -> str | None:
    """The mark shown by the first cell that can be read only one way."""
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            text = _tidy(cell)
            if _EITHER_WAY.fullmatch(text):
                continue
            if _NUMBER.fullmatch(text):
                return "," if "," in text else "."
            for mark, grouped in _GROUPED.items():
                if grouped.fullmatch(text):
                    return mark
    return None
