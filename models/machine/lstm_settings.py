"""The machine file's [lstm] table."""

from typing import Annotated, Literal

from msgspec import Meta

from gearwarden.models.toml_file import Settings

MAX_UNITS = 256
MAX_SEQUENCE = 10_000


class LstmSettings(Settings, frozen=True):
    channels: tuple[str, ...] = ()  # by default, the first waveform channel
    units: Annotated[int, Meta(ge=1, le=MAX_UNITS)] = 14
    sequence: Annotated[int, Meta(ge=2, le=MAX_SEQUENCE)] = 100  # samples
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.3
    batch: Annotated[int, Meta(ge=2, le=4096)] = 128
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.001
    max_steps: Annotated[int, Meta(ge=1, le=1_000_000)] = 20_000
    engine: Literal["numba", "litert"] = "numba"
    # A .tflite classifier from elsewhere is fed the samples divided by this.
    input_scale: Annotated[float, Meta(ge=1e-30, le=1e30)] = 1.0
