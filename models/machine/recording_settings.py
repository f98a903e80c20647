"""The machine file's [recording] table: what a recording cannot say for itself."""

import codecs
from typing import Annotated, Literal

from msgspec import Meta

from gearwarden.models.toml_file import Settings

_Text = Annotated[str, Meta(min_length=1, max_length=100)]


class RecordingSettings(Settings, frozen=True):
    # A name or a position from 1; false ignores a time column that cannot be trusted.
    time_column: _Text | Annotated[int, Meta(ge=1)] | bool = True
    time_unit: Literal["s", "ms", "us", "ns", "min", "h"] | None = None
    day_first: bool | None = None  # is 01/02/2026 in February?
    decimal: Literal[".", ","] | None = None
    encoding: _Text | None = None  # UTF-8, UTF-16 and Windows-1252 need no naming
    sheet: _Text | None = None
    # What the top of an integer WAV file's range stands for, in each channel's unit.
    full_scale: Annotated[float, Meta(gt=0, le=1e12)] | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise ValueError(f"encoding {self.encoding!r} is not known") from None
