"""The machine file's [dpca] table."""

from typing import Annotated, Literal

from msgspec import Meta

from gearwarden.models.toml_file import Settings

MAX_LAGS = 10


class DpcaSettings(Settings, frozen=True):
    # Cross-validation chooses whichever of these two is left out.
    lags: Annotated[int, Meta(ge=0, le=MAX_LAGS)] | None = None
    components: Annotated[int, Meta(ge=1, le=500)] | None = None
    alpha: Annotated[float, Meta(ge=1e-6, le=0.2)] = 0.01  # of the F and SPE formulas
    arl0: Annotated[float, Meta(ge=5, le=5000)] = 100.0  # healthy windows per false signal
    # "checked" raises a formula's limit until held-out blocks reach `arl0`.
    limits: Literal["checked", "formula"] = "checked"
    memory_on: Literal["both", "t2", "spe"] = "both"  # what EWMA and CUSUM follow
    clean_outliers: bool = True
