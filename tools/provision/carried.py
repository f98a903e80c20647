"""The files that settings name, taken along to another computer."""

import re
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

from gearwarden.agent.protocol.mqtt import CREDENTIAL
from gearwarden.models.errors import InputError


@dataclass
class Carried:
    reserved: tuple[str, ...]  # names of the other files that will lie beside these
    files: dict[str, Path] = field(default_factory=dict)
    credentials: list[str] = field(default_factory=list)

    def add(self, name: str | Path) -> str:
        """Take a file along, and return what the settings must call it there."""
        if isinstance(name, str) and name.startswith(CREDENTIAL):
            if not re.fullmatch(r"[\w.-]+", credential := name.removeprefix(CREDENTIAL), re.ASCII):
                raise InputError(f"{name}: a credential's name has only letters, digits and . - _")
            self.credentials.append(credential)
            return name
        path = Path(name)
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        # A boot partition is FAT, which knows few characters and no letter case.
        carried = re.sub(r"[^a-z0-9.-]", "_", path.name.lower()).strip(".")
        while carried in self.reserved or self.files.setdefault(carried, path) != path:
            carried = f"_{carried}"
        return carried

    def copy_to(self, folder: Path) -> None:
        for name, path in self.files.items():
            (folder / name).touch(0o600)  # any of them may be a secret
            (folder / name).write_bytes(path.read_bytes())

    def unit_lines(self) -> list[str]:
        return [f"LoadCredential={name}" for name in dict.fromkeys(self.credentials)]


def asset(name: str, package: str = "provision") -> str:
    return (files(f"gearwarden.tools.{package}") / "assets" / name).read_text(encoding="utf-8")
