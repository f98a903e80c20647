"""The agent file's [sparkplug] table."""

from typing import Annotated

from msgspec import Meta

from gearwarden.models.toml_file import Settings

# One level of a topic: no wildcard, separator or control character.
Identifier = Annotated[str, Meta(pattern=r"^[^+/#\x00-\x1f\x7f-\x9f]{1,100}(?!\n)$")]


class SparkplugSettings(Settings, frozen=True):
    group: Identifier
    node: Identifier | None = None  # by default, the device's name
    primary_host: Identifier | None = None  # nothing is sent unless this host is online
