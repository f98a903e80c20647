"""A folder for each device: the install kit, and the file that runs it at first boot."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path

import tomli_w

from gearwarden.models.errors import InputError
from gearwarden.tools.provision.devices import Device
from gearwarden.tools.provision.wheels import PROCESSORS, gather_wheels, package_folder, requirement
from gearwarden.tools.setup.starter import asset

KIT = "gearwarden-kit"
FORMAT = 1
SYSTEM_FILES = ("gearwarden.service", "gearwarden.sysusers", "70-gearwarden.rules")


def write_kits(
    devices: list[Device], output: Path, arch: str, pythons: list[str], extras: set[str]
) -> Iterator[Path]:
    """Each device's folder, once it is whole. They share one copy of the wheels on disk."""
    for device in devices:
        if (output / device.name).exists():
            raise InputError(f"{output / device.name}: already exists; remove it, or name another")
    extras = extras.union(*(device.extras for device in devices))
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.absolute(), prefix=".draft-") as scratch:
        wheels = Path(scratch, ".wheels")
        wheels.mkdir()
        gather_wheels(wheels, arch, pythons, extras)
        facts = {
            "format": FORMAT,
            "version": version("gearwarden"),
            "processor": PROCESSORS[arch],
            "pythons": " ".join(pythons),
            "requirement": requirement(extras),
        }
        for device in devices:
            draft = Path(scratch, device.name)
            draft.mkdir(mode=0o700)  # it may hold the device's password or key
            (draft / "vendor-data").write_text(asset("first-boot.sh"))
            _write_kit(draft / KIT, device, facts, wheels)
            yield draft.rename(output / device.name)


def _write_kit(kit: Path, device: Device, facts: dict[str, object], wheels: Path) -> None:
    kit.mkdir(mode=0o700)
    for folder in ("config", "system", "wheels"):
        (kit / folder).mkdir()
    header = "# Made by `gearwarden provision`. Change the original, and install a new kit.\n"
    (kit / "config/agent.toml").write_text(header + tomli_w.dumps(device.settings), "utf-8")
    for name, path in device.files.items():
        shutil.copyfile(path, kit / "config" / name)
    for name in SYSTEM_FILES:
        shutil.copyfile(package_folder("systemd") / name, kit / "system" / name)
    (kit / "system/kit.conf").write_text(_drop_in(device))
    (kit / "install.sh").write_text(asset("install.sh"))
    (kit / "install.sh").chmod(0o755)
    (kit / "kit.txt").write_text("".join(f"{key}={value}\n" for key, value in facts.items()))
    own = sorted(path for path in kit.rglob("*") if path.is_file())
    sums = [f"{_digest(path)}  {path.relative_to(kit).as_posix()}\n" for path in own]
    for wheel in sorted(wheels.iterdir()):
        sums.append(f"{_digest(wheel)}  wheels/{wheel.name}\n")
        try:
            os.link(wheel, kit / "wheels" / wheel.name)
        except OSError:  # a memory stick has no links
            shutil.copyfile(wheel, kit / "wheels" / wheel.name)
    (kit / "SHA256SUMS").write_text("".join(sums))


def _drop_in(device: Device) -> str:
    lines = ["# What this device's agent file needs beyond the unit.", "[Service]"]
    lines += [f"LoadCredential={name}" for name in dict.fromkeys(device.credentials)]
    if "mcc" in device.extras:
        lines += [
            "# daqhats shares its locks through /tmp.",
            "PrivateTmp=no",
            "ReadWritePaths=/tmp",
        ]
    return "\n".join(lines) + "\n"


@cache
def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
