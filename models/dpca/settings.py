"""The machine file's [dpca] table."""

from gearwarden.models.toml_file import Settings


class DpcaSettings(Settings, frozen=True):
    pass
