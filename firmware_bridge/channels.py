"""From the channels that a device offers to those that the machine file asks for."""

import re
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from gearwarden.firmware_bridge.source import SourceError
from gearwarden.kernels.units import conversion

T = TypeVar("T")


def find_label(name: str, labels: Sequence[str]) -> int | None:
    """Where `name` is. A label may have other text before it, and a bracketed unit after."""
    ending = re.escape(name) + r"""(\s*[(\[][^()\[\]]*[)\]])?["'\s:=]*$"""
    for start in (r"""^["'\s]*""", r"(?<!\w)"):
        pattern = re.compile(start + ending, re.IGNORECASE)
        found = [i for i, label in enumerate(labels) if pattern.search(label)]
        if len(found) == 1:
            return found[0]
    return None


def pick_columns(
    labels: Sequence[str], names: Sequence[str], columns: Sequence[str | int] = ()
) -> list[int]:
    """By `columns`, else by name, else by position if that leaves no doubt."""
    wanted = columns or names
    found = [_locate(column, labels) for column in wanted]
    picks = [position for position in found if position is not None]
    if len(picks) == len(names):
        return picks
    in_place = all(position in (None, i) for i, position in enumerate(found))
    if not columns and len(labels) == len(names) and in_place:
        return list(range(len(names)))
    offered = f" {[label.strip()[-40:] for label in labels]}" if any(labels) else ""
    raise SourceError(
        f"each sample holds {len(labels)} values{offered}, which do not match "
        f"{list(wanted)}; set `columns` to say where each channel is",
        retry=False,
    )


def for_each_channel(key: str, setting: T | tuple[T, ...], names: Sequence[str]) -> list[T]:
    """A setting that is given once for all channels, or as a list."""
    if not isinstance(setting, tuple):
        return [setting] * len(names)
    require_one_each(key, setting, names)
    return list(setting)


def require_one_each(key: str, setting: Sequence[object], names: Sequence[str]) -> None:
    if len(setting) != len(names):
        raise SourceError(
            f"`{key}` lists {len(setting)} values for {len(names)} channels", retry=False
        )


def unit_factors(
    given: Sequence[str], wanted: Sequence[str], names: Sequence[str]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Scales and offsets from the device's units to the machine file's."""
    scales, offsets = np.ones(len(names)), np.zeros(len(names))
    for i, (source, target) in enumerate(zip(given, wanted, strict=True)):
        try:
            scales[i], offsets[i] = conversion(source, target)
        except ValueError as error:
            raise SourceError(f"channel {names[i]!r}: {error}", retry=False) from error
    return scales, offsets


def _locate(column: str | int, labels: Sequence[str]) -> int | None:
    if isinstance(column, str):
        return find_label(column, labels)
    return column - 1 if column <= len(labels) else None
