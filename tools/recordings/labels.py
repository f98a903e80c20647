"""Column labels: the name in them, the unit in them, and when two are the same name."""

import re
import unicodedata

from gearwarden.kernels.units import find_unit

_NO_UNIT = {"", "-", "1", "none", "n/a", "unit", "units", "eu", "a.u.", "unitless"}
_BRACKETED = re.compile(r"(.*?\S)\s*(?:\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\))")
_SPELT_OUT = re.compile(r"(.*?\S)(?: / | in |, )(\S+)")
_SUFFIXED = re.compile(r"(.*[^_\s])[_\s]+([^_\s]+)")
_MAX_LABEL = 300


def clean_unit(text: object) -> str | None:
    unit = str(text or "").strip()
    if unit[:1] + unit[-1:] in ("[]", "()"):
        unit = unit[1:-1].strip()
    return None if unit.lower() in _NO_UNIT else unit


def split_label(label: str) -> tuple[str, str | None]:
    """The name and unit in "a1 (g)", "a1 [g]", "a1 / g" or "a1 in g"."""
    label = label.strip()[:_MAX_LABEL]
    if found := _BRACKETED.fullmatch(label):
        return found[1], clean_unit(found[2] or found[3])
    if (found := _SPELT_OUT.fullmatch(label)) and find_unit(found[2]):
        return found[1], found[2]
    return label, None


def split_suffix(name: str) -> tuple[str, str | None]:
    """The name and unit in "a1_g". Only a guess, since "phase_a" is not in amperes."""
    found = _SUFFIXED.fullmatch(name)
    return (found[1], found[2]) if found and find_unit(found[2]) else (name, None)


def folded(name: str) -> str:
    """The name without its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())
