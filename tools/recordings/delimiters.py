"""Finds what separates the cells of a text table, and splits its lines."""

import csv
import re
from collections import Counter
from itertools import islice

from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings import cells

SPACES = " "

_DELIMITERS = "\t;|,"
_SPACED_CELL = re.compile(r'"[^"]*"|\S+(?: [(\[][^\s()\[\]]*[)\]])?')
_TWO_NUMBERS = re.compile(r"\s*\d+\s+[+-]?\d+\s*")


def split_line(line: str, delimiter: str) -> list[str]:
    if delimiter == SPACES:
        line = re.sub(r"^\s*# +", "#", line) if "#" in line else line  # as NumPy heads a file
        plain = '"' not in line and "(" not in line and "[" not in line
        return line.split() if plain else [c.strip('"') for c in _SPACED_CELL.findall(line)]
    if '"' not in line:
        return line.rstrip("\n").split(delimiter)
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def find_delimiter(head: list[str], settings: RecordingSettings) -> str:
    lines = list(islice((line for line in reversed(head) if re.search(r"\d", line)), 12))
    for delimiter in _DELIMITERS:
        rows = [split_line(line, delimiter) for line in lines if delimiter in line]
        rows = [row for row in rows if len(row) > 1 and any(map(cells.is_measurement, row))]
        if not rows or 2 * len(rows) < len(lines):
            continue
        if delimiter == "," and _commas_mark_decimals(head, rows, settings):
            break
        return delimiter
    alone = sum(len(line.split()) == 1 or bool(cells.split_quantity(line)) for line in lines)
    is_one_column = 2 * alone > len(lines)
    return "\t" if is_one_column else SPACES


def _commas_mark_decimals(
    head: list[str], rows: list[list[str]], settings: RecordingSettings
) -> bool:
    """Whether lines such as "0,123" or "0,12 0,34" only look as if commas separate them."""
    if any(_TWO_NUMBERS.fullmatch(cell) for cell in rows[0]):
        return True
    if Counter(map(len, rows)).most_common(1)[0][0] != 2:
        return False
    if not all(re.fullmatch(r"\s*[+-]?\d+,\d+([eE][+-]?\d+)?\s*", ",".join(row)) for row in rows):
        return False
    words = [line for line in head[:50] if re.search(r"[^\W\deE]", line)]
    if words:
        return "," not in words[-1]
    return settings.decimal == "," or any(re.search(r",0\d|^-0,", line) for line in head)
