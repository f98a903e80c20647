"""The machine file's [telemetry] table."""

from typing import Annotated, Literal

from msgspec import Meta

from gearwarden.models.toml_file import Settings

MAX_WINDOW = 1000
DRIVE_QUANTITIES = ("current", "power", "torque", "frequency")

Share = Annotated[float, Meta(ge=0, le=1)]
Names = Annotated[tuple[str, ...], Meta(max_length=64)]


class TelemetrySettings(Settings, frozen=True):
    method: Literal["envelope", "paper"] = "envelope"
    # Say so if the training rows hold a failure that no channel's low or high would reveal.
    contains_failure: bool = False

    # The envelope method.
    window: Annotated[int, Meta(ge=1, le=MAX_WINDOW)] = 10  # rows that are judged together
    deviations: Annotated[float, Meta(ge=0.5, le=100)] = 3.0  # beyond the trained range
    temperature_rise: Annotated[float, Meta(gt=0, le=1000)] = 10.0  # kelvin, for a warning
    # What a channel measures, where its unit and name do not tell or tell wrongly.
    drive: Names = ()
    vibration: Names = ()
    temperature: Names = ()
    ambient: Names = ()
    humidity: Names = ()
    voltage: Names = ()
    pressure: Names = ()
    flow: Names = ()
    other: Names = ()

    # The paper's method. It prints none of these values but the quantile.
    gate_quantile: Annotated[float, Meta(ge=0.5, le=0.9999)] = 0.9
    gate_window: Annotated[int, Meta(ge=10, le=MAX_WINDOW)] = 100
    gate_weight: Share = 0.1  # of each new window in the gate's EWMA
    forest_weight: Share = 0.5  # in the fused score; the rest is the mixture's
    working_above: Annotated[float, Meta(gt=0, lt=1)] = 0.75
