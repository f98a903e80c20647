"""Column labels: the name in them, the unit in them, and when two are the same name."""

import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gearwarden.kernels.units import find_unit

# Not "rate": some archives mean the shaft's by it.
_RATES = ("fs", "sr", "fsample", "samplerate", "samplingrate", "samplingfrequency")
RATE_NAMES = [name + unit for name in _RATES for unit in ("", "hz")]

_NO_UNIT = {"", "-", "1", "none", "n/a", "unit", "units", "eu", "a.u.", "unitless"}
_BRACKETED = re.compile(r"(.*?\S)\s*(?:\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\))")
_INDEXED = re.compile(r"\S\[\d+\]$")
_SPELT_OUT = re.compile(r"(.*?\S)(?: / | in |, )(\S+)")
_SUFFIXED = re.compile(r"(.*[^_\s])[_\s]+([^_\s]+)")
_SUFFIXED_RATIO = re.compile(r"(.*?[^_\s])_([a-zµ]+)_(?:per_)?([a-z]+2?)", re.IGNORECASE)
_WIDE_BRACKETS = str.maketrans("（）［］【】", "()[][]")
_MAX_LABEL = 300


def clean_unit(text: object) -> str | None:
    unit = str(text or "").strip().translate(_WIDE_BRACKETS)
    if unit[:1] + unit[-1:] in ("[]", "()"):
        unit = unit[1:-1].strip()
    return None if unit.lower() in _NO_UNIT else unit


def split_label(label: str) -> tuple[str, str | None]:
    """The name and unit in "a1 (g)", "a1 [g]", "a1 / g" or "a1 in g"."""
    label = label.strip()[:_MAX_LABEL].translate(_WIDE_BRACKETS)
    if (found := _BRACKETED.fullmatch(label)) and not _INDEXED.search(label):
        return found[1], clean_unit(found[2] or found[3])
    if (found := _SPELT_OUT.fullmatch(label)) and find_unit(found[2]):
        return found[1], found[2]
    return label, None


def split_suffix(name: str) -> tuple[str, str | None]:
    """The name and unit in "a1_g" or "a1_m_s2". Only a guess: "phase_a" is not in amperes."""
    if (ratio := _SUFFIXED_RATIO.fullmatch(name)) and find_unit(unit := f"{ratio[2]}/{ratio[3]}"):
        return ratio[1], unit
    found = _SUFFIXED.fullmatch(name)
    return (found[1], found[2]) if found and find_unit(found[2]) else (name, None)


def rate_among(properties: Mapping[str, Any]) -> float | None:
    """The sample rate that a file's free-form properties state."""
    for key, value in properties.items():
        with suppress(ValueError, TypeError):
            if folded(key) in RATE_NAMES and 0 < float(value) < math.inf:
                return float(value)
    return None


def folded(name: str) -> str:
    """The name without its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())
