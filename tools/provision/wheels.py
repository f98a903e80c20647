"""The wheels of a kit: this very program, and its dependencies for another computer."""

import base64
import csv
import hashlib
import importlib
import io
import logging
import re
import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from gearwarden.models.errors import InputError

log = logging.getLogger(__name__)

PACKAGES = ("agent", "firmware_bridge", "kernels", "models", "systemd", "tools")
# Every `pip install` brings these, for the demo and for Parquet. No gateway or console needs them.
WORKSTATION_ONLY = ("amqtt", "pyarrow")
PROCESSORS = {"arm64": "aarch64", "x86-64": "x86_64"}
NEWEST_GLIBC = 34  # 2.34: wheels then suit Ubuntu 22.04 and Debian 12 onwards
_WHEEL = "Wheel-Version: 1.0\nGenerator: gearwarden\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def package_folder(package: str) -> Path:
    return Path(next(iter(importlib.import_module(f"gearwarden.{package}").__path__)))


def own_wheel(folder: Path) -> Path:
    """Packed from what is installed, so a device runs the code that trained its models.

    It records nothing of this computer, and the same code gives the same bytes.
    """
    installed = distribution("gearwarden")
    info = f"gearwarden-{installed.version}.dist-info"
    contents = {}
    for package in PACKAGES:
        root = package_folder(package)
        for path in sorted(root.rglob("*")):
            shipped = path.suffix == ".py" or path.parent.name in ("assets", "systemd")
            if shipped and path.is_file():
                contents[f"gearwarden/{package}/{path.relative_to(root).as_posix()}"] = (
                    path.read_bytes()
                )
    metadata = installed.read_text("METADATA") or installed.read_text("PKG-INFO") or ""
    unwanted = rf"(?m)^Requires-Dist: ({'|'.join(WORKSTATION_ONLY)})(?![\w.-]).*\n"
    contents[f"{info}/METADATA"] = re.sub(unwanted, "", metadata).encode()
    contents[f"{info}/entry_points.txt"] = (installed.read_text("entry_points.txt") or "").encode()
    contents[f"{info}/WHEEL"] = _WHEEL.encode()
    record = io.StringIO()
    for name, data in contents.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        csv.writer(record).writerow([name, f"sha256={digest}", len(data)])
    contents[f"{info}/RECORD"] = f"{record.getvalue()}{info}/RECORD,,\r\n".encode()
    path = folder / f"gearwarden-{installed.version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in contents.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return path


def requirement(extras: set[str]) -> str:
    return f"gearwarden[{','.join(sorted(extras))}]" if extras else "gearwarden"


def gather_wheels(folder: Path, arch: str, pythons: list[str], extras: set[str]) -> None:
    """Fill an empty folder, from the package index that pip is set up to use."""
    ours = str(own_wheel(folder)) + requirement(extras).removeprefix("gearwarden")
    if "mcc" in extras:  # published only as source, but plain Python
        _pip("wheel", "--no-deps", "--wheel-dir", str(folder), "daqhats")
    processor = PROCESSORS[arch]
    tags = [f"manylinux_2_{glibc}" for glibc in range(NEWEST_GLIBC, 16, -1)] + ["manylinux2014"]
    for python in pythons:
        log.info("fetching wheels for %s and Python %s", arch, python)
        download = ["download", "--only-binary=:all:", f"--dest={folder}", f"--find-links={folder}"]
        download += [f"--python-version={python}", "--implementation=cp"]
        download += [f"--platform={tag}_{processor}" for tag in tags]
        wanted = [ours, "pip"]
        while wanted:
            _pip(*download, *wanted)
            wanted = _overlooked(folder, processor, python)


def _overlooked(folder: Path, processor: str, python: str) -> list[str]:
    """pip judges a dependency's conditions by this computer, not by the one it fetches for."""
    device = {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "platform_machine": processor,
        "sys_platform": "linux",
        "platform_system": "Linux",
        "os_name": "posix",
        "extra": "",
    }
    wheels = list(folder.glob("*.whl"))
    present = {parse_wheel_filename(wheel.name)[0] for wheel in wheels}
    missing = set()
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            info = next(p for p in zipfile.Path(archive).iterdir() if p.name.endswith(".dist-info"))
            needs = map(Requirement, PathDistribution(info).requires or [])  # type: ignore[arg-type, unused-ignore]
        missing |= {
            f"{need.name}{need.specifier}"
            for need in needs
            if need.marker
            and need.marker.evaluate(device)
            and canonicalize_name(need.name) not in present
        }
    return sorted(missing)


def _pip(*arguments: str) -> None:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        last_words = "\n".join(done.stderr.strip().splitlines()[-4:])
        raise InputError(f"pip could not fetch the wheels:\n{last_words}")
