"""A fitted tolerance model, the Tonal Risk Index, and the file that holds them."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import xgboost

from gearwarden.models.arrays import Float64s
from gearwarden.models.errors import InputError
from gearwarden.tools.tolerance.predictor import Family, Predictor
from gearwarden.tools.tolerance.search import Interval

MEDIUM_RISK = 0.5
HIGH_RISK = 0.8
TRI_CAUTION = (
    "TRI is a relative index of tonal excitation within the fitted table, not a noise level."
)
MAX_MODEL_BYTES = 1_000_000_000

_MAGIC = b"gearwarden tolerance model "
_HEAD = _MAGIC + b"1\n"


@dataclass(frozen=True)
class Variable:
    name: str
    unit: str | None

    def __str__(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


@dataclass(frozen=True)
class ToleranceModel:
    inputs: list[Variable]
    target: Variable
    family: Family
    predictor: Predictor
    interval: Interval
    # The least and greatest prediction on the training rows: TRI 0 and 1, for good.
    kte_range: tuple[float, float]
    is_simulated: bool

    def tri(self, kte: Float64s) -> Float64s:
        low, high = self.kte_range
        return np.clip((kte - low) / ((high - low) or np.inf), 0.0, 1.0)

    def kte_at(self, tri: float) -> float:
        low, high = self.kte_range
        return low + tri * (high - low)


def risk_class(tri: float) -> str:
    return "high" if tri >= HIGH_RISK else "medium" if tri >= MEDIUM_RISK else "low"


def save_model(model: ToleranceModel, path: Path) -> None:
    """A line with the version, then MessagePack under zlib, whose checksum shows any damage."""
    path.write_bytes(_HEAD + zlib.compress(msgspec.msgpack.encode(model), 1))


def load_model(path: Path) -> ToleranceModel:
    with path.open("rb") as file:
        head = file.readline(len(_HEAD) + 10)
        if not head.startswith(_MAGIC):
            raise InputError(f"{path}: not a model from `gearwarden tolerance fit`")
        if head != _HEAD:
            raise InputError(f"{path}: made by another version of gearwarden; fit it again")
        packed = file.read(MAX_MODEL_BYTES)
    try:
        stream = zlib.decompressobj()
        data = stream.decompress(packed, MAX_MODEL_BYTES)
        if not stream.eof:
            raise ValueError("it is cut short, or too large")
        model = msgspec.msgpack.decode(data, type=ToleranceModel)
        blank = np.full((1, len(model.inputs)), np.nan)
        if not np.isfinite(model.interval.around(blank, model.predictor.predict(blank))).all():
            raise ValueError("it predicts no number")
    except (zlib.error, msgspec.DecodeError, xgboost.core.XGBoostError, ValueError) as error:
        raise InputError(f"{path}: damaged: {str(error).splitlines()[0][:200]}") from error
    return model
