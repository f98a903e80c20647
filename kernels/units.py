"""Units of measurement, in the spellings that instruments and people use."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

STANDARD_GRAVITY = 9.80665
_INCH = 0.0254
_POUND_FORCE = 4.4482216152605


class Unit(NamedTuple):
    """A value in this unit is `value * scale + offset` in the quantity's base unit."""

    quantity: str
    scale: float
    offset: float = 0.0


# Spellings are given as `_tidy` leaves them.
_SCALES: dict[str, dict[str, float]] = {
    "acceleration": {
        "m/s2 ms-2 m/s/s mps2 ms2": 1.0,
        "g gs g's gn": STANDARD_GRAVITY,
        "mg": STANDARD_GRAVITY / 1e3,
        "ug": STANDARD_GRAVITY / 1e6,
        "cm/s2": 1e-2,
        "mm/s2 mms-2 mm/s/s mms2": 1e-3,
        "um/s2": 1e-6,
        "in/s2": _INCH,
        "ft/s2": 12 * _INCH,
    },
    "velocity": {"m/s": 1.0, "cm/s": 1e-2, "mm/s": 1e-3, "um/s": 1e-6, "in/s ips": _INCH},
    "length": {
        "m": 1.0,
        "cm": 1e-2,
        "mm": 1e-3,
        "um micron microns": 1e-6,
        "in inch": _INCH,
        "mil mils thou": _INCH / 1e3,
    },
    "angle": {"rad": 1.0, "mrad": 1e-3, "urad": 1e-6, "deg degree degrees": math.pi / 180},
    "time": {
        "s sec secs second seconds": 1.0,
        "ms msec millis milliseconds": 1e-3,
        "us usec micros microseconds": 1e-6,
        "ns nanoseconds": 1e-9,
        "min minutes": 60.0,
        "h hr hours": 3600.0,
        "d days": 86400.0,
    },
    "frequency": {
        "Hz 1/s rps rev/s": 1.0,
        "kHz": 1e3,
        "rpm 1/min r/min rev/min min-1 U/min cpm": 1 / 60,
        "rad/s": 1 / (2 * math.pi),
        "deg/s dps": 1 / 360,
    },
    "voltage": {"V volt volts": 1.0, "mV": 1e-3, "uV": 1e-6, "kV": 1e3},
    "current": {"A amp amps ampere amperes": 1.0, "mA": 1e-3, "kA": 1e3},
    "power": {"W watt watts": 1.0, "kW": 1e3, "MW": 1e6, "mW": 1e-3},
    "force": {"N newton newtons": 1.0, "kN": 1e3, "lbf": _POUND_FORCE},
    "torque": {
        "Nm N-m": 1.0,
        "kNm": 1e3,
        "Nmm mNm": 1e-3,
        "lbfft ftlbf lb-ft ft-lb": _POUND_FORCE * 12 * _INCH,
        "lbfin inlbf lb-in in-lb": _POUND_FORCE * _INCH,
    },
    "pressure": {
        "Pa": 1.0,
        "hPa mbar": 1e2,
        "kPa": 1e3,
        "MPa": 1e6,
        "mPa": 1e-3,
        "bar": 1e5,
        "psi": _POUND_FORCE / _INCH**2,
    },
    "flow": {"m3/s": 1.0, "m3/h": 1 / 3600, "l/s": 1e-3, "l/min": 1e-3 / 60},
    "magnetic field": {"uT": 1e-6, "gauss": 1e-4},
    "percentage": {"% %RH percent pct": 1.0},
    "converter counts": {"count counts LSB": 1.0},
}
_TEMPERATURES = {
    "K kelvin": Unit("temperature", 1.0),
    "C degC degreesC celsius": Unit("temperature", 1.0, 273.15),
    "F degF degreesF fahrenheit": Unit("temperature", 5 / 9, 459.67 * 5 / 9),
}
_GROUPS = _TEMPERATURES | {
    spellings: Unit(quantity, scale)
    for quantity, scales in _SCALES.items()
    for spellings, scale in scales.items()
}
_UNITS = {spelling: unit for spellings, unit in _GROUPS.items() for spelling in spellings.split()}
# Letter case is forgiven, except where it is all that tells two units apart.
_ANY_CASE = {
    spelling.lower(): unit
    for spelling, unit in _UNITS.items()
    if spelling.lower() not in ("mw", "mpa", "nm")
} | {"mpa": _UNITS["MPa"]}
_DETECTOR = re.compile(r"(?<=\S)[\s_,-]*\(?(rms|pk|peak|eff)\)?$", re.IGNORECASE)


def without_detector(unit: str) -> str:
    """The "mm/s" in "mm/s RMS"."""
    return _DETECTOR.sub("", unit[:300])


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFKC", text.replace("º", "°"))
    text = text.replace("°", "deg").replace("μ", "u").replace("−", "-").replace("/sec", "/s")
    return re.sub(r"[\s^*·⋅.()\[\]_]", "", text)


@lru_cache(maxsize=1024)
def find_unit(text: str) -> Unit | None:
    """The unit that the text spells, or None if it is not one that we know."""
    tidy = _tidy(text)
    return _UNITS.get(tidy) or _ANY_CASE.get(tidy.lower())


def conversion(from_unit: str, to_unit: str) -> tuple[float, float]:
    """(scale, offset) such that `value * scale + offset` is in `to_unit`.

    An empty unit on either side means "as it is". Raises ValueError for units of different
    quantities, and for an unknown unit unless both sides spell it alike.
    """
    if not from_unit.strip() or not to_unit.strip():
        return 1.0, 0.0
    source, target = find_unit(from_unit), find_unit(to_unit)
    if source and target:
        if source.quantity != target.quantity:
            raise ValueError(
                f"{from_unit!r} ({source.quantity}) cannot be converted to "
                f"{to_unit!r} ({target.quantity})"
            )
        return source.scale / target.scale, (source.offset - target.offset) / target.scale
    if _tidy(from_unit) == _tidy(to_unit):
        return 1.0, 0.0
    unknown = to_unit if source else from_unit
    raise ValueError(
        f"{from_unit!r} cannot be converted to {to_unit!r}, since {unknown!r} is not a known unit"
    )
