"""Chooses a table's target and inputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.errors import InputError
from gearwarden.tools.recordings.matching import Match
from gearwarden.tools.recordings.table import Table
from gearwarden.tools.tolerance.kinematics import SIMULATED_MARK
from gearwarden.tools.tolerance.model import Variable

MIN_ROWS = 50
MAX_ROWS = 1_000_000
MAX_INPUTS = 100
LARGEST_VALUE = 1e30

_ID_NAME = re.compile(r"(?<![a-z])(?i:id|no|nr|sn|serial|index)(?![a-z])|[a-z]I[dD]$")


@dataclass(frozen=True)
class Dataset:
    inputs: list[Variable]
    target: Variable
    rows: Float64s
    values: Float64s  # of the target
    inputs_were_chosen: bool
    is_simulated: bool
    notes: list[str]


def load_dataset(
    table: Table, target: str, inputs: Sequence[str] = (), exclude: Sequence[str] = ()
) -> Dataset:
    """With no `inputs`, every other column of numbers is one. Names may hold * and ?."""
    goal = table.find(target)
    dropped = {goal.position, *(match.position for match in _named(table, exclude))}
    offered = _named(table, inputs) if inputs else table.numeric()
    chosen = [match for match in offered if match.position not in dropped]
    if len(chosen) > MAX_INPUTS:
        raise InputError(f"{table.path}: has {len(chosen)} inputs; choose {MAX_INPUTS} at most")
    values = finite_values(table, [goal, *chosen])
    has_target = ~np.isnan(values[:, 0])
    values = values[has_target]
    if not MIN_ROWS <= len(values) <= MAX_ROWS:
        raise InputError(
            f"{table.path}: has {len(values):,} rows with a value of {target!r}; "
            f"fitting takes {MIN_ROWS} to {MAX_ROWS:,}"
        )
    if np.ptp(values[:, 0]) == 0:
        raise InputError(f"{table.path}: {target!r} is the same in every row")

    notes = []
    if not has_target.all():
        notes.append(f"Left out {np.sum(~has_target):,} rows with no {table.name(goal.position)}.")
    kept = []
    for place, match in enumerate(chosen, 1):
        name = table.name(match.position)
        if reason := _uselessness(name, values[:, place], may_count=bool(inputs)):
            notes.append(f"Left out {name}: it {reason}.")
        else:
            kept.append(place)
    if not kept:
        raise InputError(f"{table.path}: has no column of numbers to predict {target!r} from")
    columns = table.contents.columns
    if words := [c.name for c in columns if c.kind == "text" and c.name and not inputs]:
        notes.append(f"Not inputs, since they hold text: {', '.join(words)}.")
    first_row = next(table.contents.cells(), [""]) if table.contents.cells else [""]
    variables = [Variable(table.name(match.position), match.unit) for match in [goal, *chosen]]
    table.require_legible(str(variables[place]) for place in [0, *kept])
    return Dataset(
        inputs=[variables[place] for place in kept],
        target=variables[0],
        rows=values[:, kept],
        values=values[:, 0],
        inputs_were_chosen=bool(inputs),
        is_simulated=str(first_row[0]).startswith(SIMULATED_MARK),
        notes=notes,
    )


def finite_values(table: Table, matches: Sequence[Match]) -> Float64s:
    values = table.values([match.position for match in matches])
    for row, place in np.argwhere(np.abs(values) > LARGEST_VALUE)[:1]:
        raise InputError(
            f"{table.path}, data row {row + 1}, column {table.name(matches[place].position)!r}: "
            f"{values[row, place]:g} is no measurement; correct it or leave the cell empty"
        )
    return values


def _named(table: Table, names: Sequence[str]) -> list[Match]:
    found: dict[int, Match] = {}
    titles = {table.name(match.position): match for match in table.numeric()}
    for given in names:
        for name in [given] if given in titles else filter(None, map(str.strip, given.split(","))):
            fits = [m for title, m in titles.items() if fnmatchcase(title.lower(), name.lower())]
            found |= {match.position: match for match in fits or [table.find(name)]}
    return list(found.values())


def _uselessness(name: str, column: Float64s, may_count: bool) -> str | None:
    known = column[~np.isnan(column)]
    if not len(known):
        return "is empty"
    if np.ptp(known) == 0:
        return "never changes"
    is_id = _ID_NAME.search(name) and len(np.unique(known)) > 0.9 * len(known)
    counts = (known % 1 == 0).all() and (is_id or (np.diff(known) > 0).all())
    return "only numbers the rows" if counts and not may_count else None
