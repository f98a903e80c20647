"""The machine file's [recording] table."""

from gearwarden.models.toml_file import Settings


class RecordingSettings(Settings, frozen=True):
    pass
