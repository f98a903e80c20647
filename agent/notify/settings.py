"""Who is told of what: the console's --notify file, and the agent file's [notify] table."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from gearwarden.agent.protocol.mqtt import CREDENTIAL
from gearwarden.models.toml_file import Settings, load_toml

WEBHOOK = "webhook"  # the name of the route that the console's --webhook makes

Name = Annotated[str, Meta(min_length=1, max_length=200)]


class Route(Settings, frozen=True):
    name: Name
    # A path, or "credential:NAME". The URL holds a password or token, so it has a file to itself.
    url_file: Annotated[str, Meta(min_length=1)]
    severity: Literal["warning", "danger"] = "warning"  # the least that is sent
    machines: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=1000)] = ("*",)
    clears: bool = True

    def __post_init__(self) -> None:
        if "://" in self.url_file:
            raise ValueError("url_file names a file that holds the URL; keep the URL itself out")
        if self.name == WEBHOOK:
            raise ValueError(f"the name {WEBHOOK!r} is kept for the console's --webhook")

    def covers(self, device: str, machines: Iterable[str]) -> bool:
        """A pattern names a machine, or a gateway and a machine as "gateway/machine"."""
        names = [name.casefold() for each in machines for name in (each, f"{device}/{each}")]
        return any(fnmatchcase(name, p.casefold()) for p in self.machines for name in names)


class NotifySettings(Settings, frozen=True):
    routes: Annotated[tuple[Route, ...], Meta(min_length=1, max_length=100)] = field(name="route")
    link: str | None = None  # the console's address, as a phone reaches it
    repeat_minutes: Annotated[float, Meta(ge=0, le=7 * 1440)] = 60.0  # 0 never repeats
    digest_seconds: Annotated[float, Meta(ge=0, le=86_400)] = 60.0

    def __post_init__(self) -> None:
        if len({route.name for route in self.routes}) < len(self.routes):
            raise ValueError("give each route a name of its own")
        if self.link and not self.link.startswith(("http://", "https://")):
            raise ValueError("link must look like https://console.example:8470")

    def located(self, folder: Path) -> "NotifySettings":
        """With paths counted from the folder of the file that held these settings."""

        def locate(route: Route) -> Route:
            if route.url_file.startswith(CREDENTIAL):
                return route
            return replace(route, url_file=str(folder / Path(route.url_file).expanduser()))

        return replace(self, routes=tuple(map(locate, self.routes)))


def load_notify(path: Path) -> NotifySettings:
    return load_toml(path, NotifySettings).located(path.absolute().parent)
