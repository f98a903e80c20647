"""One machine's folder of bundles, each named by its version."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from gearwarden.agent.host.files import write_atomically
from gearwarden.models.bundle.file import MAX_BUNDLE_BYTES, bundle_version
from gearwarden.models.errors import InputError


class Bundles:
    """Those in use are also held in memory, to outlast a full disk or a deleted folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[str, bytes] = {}

    def path(self, version: str) -> Path:
        return self._folder / f"{version}.gwm"

    def newest_first(self) -> list[str]:
        paths = sorted(self._folder.glob("*.gwm"), key=lambda path: -path.stat().st_mtime_ns)
        return [path.stem for path in paths]

    def add(self, data: bytes) -> str:
        """Returns its version. If the disk refuses, OSError, though `read` will find it."""
        version = bundle_version(data)
        self._held[version], path = data, self.path(version)
        if not path.exists() or path.read_bytes() != data:
            write_atomically(path, data)
        return version

    def read(self, version: str) -> bytes:
        if version not in self._held:
            data = read_bundle(self.path(version))
            if bundle_version(data) != version:
                raise InputError(f"{self.path(version)}: the file is damaged")
            self._held[version] = data
        return self._held[version]

    def keep_only(self, versions: Collection[str | None]) -> None:
        self._held = {version: data for version, data in self._held.items() if version in versions}
        with suppress(OSError):
            for path in self._folder.glob("*.gwm"):
                if path.stem not in versions:
                    path.unlink()

    def write_anew(self) -> None:
        for data in list(self._held.values()):
            self.add(data)


def read_bundle(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BUNDLE_BYTES:
            raise InputError(f"{path}: larger than {MAX_BUNDLE_BYTES:,} bytes, so not a model")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
