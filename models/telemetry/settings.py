"""The machine file's [telemetry] table."""

from gearwarden.models.toml_file import Settings


class TelemetrySettings(Settings, frozen=True):
    pass
