"""Files from a gateway, in parts that survive a broken link."""

import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from gearwarden.agent.protocol.commands import Collection, FileEntry, ListFiles, ReadFile
from gearwarden.agent.protocol.messages import Status
from gearwarden.tools.remote.client import NoAnswer, Remote, RemoteError

READ_SECONDS = 15.0
READ_ATTEMPTS = 4

Progress = Callable[[int], object]  # told of each further number of bytes


def list_files(
    remote: Remote, device: str, machine: str, collection: Collection, *, by: str | None = None
) -> tuple[FileEntry, ...]:
    """Oldest first."""
    return remote.query(device, machine, ListFiles(collection), by=by).files


def pull_file(
    remote: Remote,
    device: str,
    machine: str,
    collection: Collection,
    name: str,
    folder: Path,
    *,
    by: str | None = None,
    progress: Progress = lambda _: None,
) -> Path:
    """Fetch a file into `folder`, carrying on from whatever part of it is already there.

    A gateway never reuses a name and only ever adds to a file, so what is here stays right.
    """
    try:
        msgspec.convert({"name": name, "size": 0}, FileEntry)
    except msgspec.ValidationError as error:
        raise RemoteError(f"{name!r} is not the name of a file on a device") from error
    folder.mkdir(parents=True, exist_ok=True)
    path, partial = folder / name, folder / f".{name}.part"
    held = path if path.exists() else partial
    offset = held.stat().st_size if held.exists() else 0
    progress(offset)
    status: Status | None = remote.target(device, machine)
    failures = 0
    while True:
        try:
            request = ReadFile(collection, name, offset)
            reply = remote.query(
                device, machine, request, by=by, timeout=READ_SECONDS, status=status
            )
        except NoAnswer:
            status, failures = None, failures + 1
            if failures == READ_ATTEMPTS:
                raise
            time.sleep(failures)
            continue
        with held.open("ab") as file:
            offset += file.write(reply.data)
        progress(len(reply.data))
        failures = 0
        if not reply.data or all(offset >= entry.size for entry in reply.files):
            return held.replace(path)
