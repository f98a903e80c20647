"""The machine file's [lstm] table."""

from gearwarden.models.toml_file import Settings


class LstmSettings(Settings, frozen=True):
    pass
