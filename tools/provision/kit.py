"""A folder for each device: the install kit, and the file that runs it at first boot."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path

import tomli_w
from packaging.requirements import Requirement

from gearwarden.models.errors import InputError
from gearwarden.tools.provision.carried import asset
from gearwarden.tools.provision.devices import Device
from gearwarden.tools.provision.wheels import PROCESSORS, gather_wheels, package_folder, requirement

KIT = "gearwarden-kit"
FORMAT = 1
SUMS = "SHA256SUMS"
SYSTEM_FILES = (
    "gearwarden.service",
    "gearwarden.sysusers",
    "gearwarden.tmpfiles",
    "70-gearwarden.rules",
)


def write_kits(
    devices: list[Device], output: Path, arch: str, pythons: list[str], extras: set[str]
) -> Iterator[Path]:
    """Each device's folder, once it is whole. Those with the same needs share wheels on disk."""
    for device in devices:
        if (output / device.name).exists():
            raise InputError(f"{output / device.name}: already exists; remove it, or name another")
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.absolute(), prefix=".draft-") as scratch:
        wanted = {device.name: requirement(extras | device.extras) for device in devices}
        stores = {needs: Path(scratch, f".{needs}") for needs in wanted.values()}
        for needs, store in stores.items():
            store.mkdir()
            gather_wheels(store, arch, pythons, Requirement(needs).extras)
        for device in devices:
            facts = {
                "format": FORMAT,
                "version": version("gearwarden"),
                "processor": PROCESSORS[arch],
                "pythons": " ".join(pythons),
                "requirement": wanted[device.name],
            }
            draft = Path(scratch, device.name)
            draft.mkdir(mode=0o700)  # it may hold the device's password or key
            (draft / "vendor-data").write_text(asset("first-boot.sh"))
            _write_kit(draft / KIT, device, facts, stores[wanted[device.name]])
            yield draft.rename(output / device.name)


def _write_kit(kit: Path, device: Device, facts: dict[str, object], wheels: Path) -> None:
    kit.mkdir(mode=0o700)
    for folder in ("config", "system", "wheels"):
        (kit / folder).mkdir()
    header = "# Made by `gearwarden provision`. Change the original, and install a new kit.\n"
    (kit / "config/agent.toml").write_text(header + tomli_w.dumps(device.settings), "utf-8")
    device.carried.copy_to(kit / "config")
    # A password can be guessed from its sum, so these sums are kept and destroyed with the secrets.
    (kit / "config" / SUMS).write_text(_sums(kit / "config", (kit / "config").iterdir()))
    for name in SYSTEM_FILES:
        shutil.copyfile(package_folder("systemd") / name, kit / "system" / name)
    (kit / "system/kit.conf").write_text(_drop_in(device))
    (kit / "install.sh").write_text(asset("install.sh"))
    (kit / "install.sh").chmod(0o755)
    (kit / "kit.txt").write_text("".join(f"{key}={value}\n" for key, value in facts.items()))
    sums = [_sums(kit, [kit / "install.sh", kit / "kit.txt", *(kit / "system").iterdir()])]
    for wheel in sorted(wheels.iterdir()):
        sums.append(f"{_digest(wheel)}  wheels/{wheel.name}\n")
        try:
            os.link(wheel, kit / "wheels" / wheel.name)
        except OSError:  # a memory stick has no links
            shutil.copyfile(wheel, kit / "wheels" / wheel.name)
    (kit / SUMS).write_text("".join(sums))


def _drop_in(device: Device) -> str:
    lines = ["# What this device's agent file needs beyond the unit.", "[Service]"]
    lines += device.carried.unit_lines()
    if "mcc" in device.extras:
        lines += [
            "# daqhats shares its locks through /tmp.",
            "PrivateTmp=no",
            "ReadWritePaths=/tmp",
        ]
    return "\n".join(lines) + "\n"


def _sums(folder: Path, paths: Iterable[Path]) -> str:
    return "".join(f"{_digest(p)}  {p.relative_to(folder).as_posix()}\n" for p in sorted(paths))


@cache
def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
