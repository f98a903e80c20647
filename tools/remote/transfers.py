"""Models to a gateway and files from it, in chunks that survive a broken link."""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from gearwarden.agent.protocol.commands import (
    CHUNK_BYTES,
    Collection,
    FileEntry,
    ListFiles,
    Offer,
    ReadFile,
    Transfer,
    control_topic,
)
from gearwarden.agent.protocol.signing import claimed_order
from gearwarden.tools.remote.client import NoAnswer, Remote, RemoteError, printable, receive

CHUNKS_AT_ONCE = 8
READ_SECONDS = 15.0
READ_ATTEMPTS = 4

Progress = Callable[[int], object]  # told of each further number of bytes


def push(
    remote: Remote,
    device: str,
    machine: str,
    bundle: bytes,
    *,
    by: str | None = None,
    timeout: float = 120.0,
    progress: Progress = lambda _: None,
) -> Transfer:
    """Leave a model at the broker, and follow the device until `timeout` passes with no news.

    Any stage short of "installed" means that the device will carry on by itself.
    """
    status = remote.target(device, machine)
    offer = _place_offer(remote, device, machine, status.identity, bundle, by)
    latest = Transfer(offer=offer.id, serial=0, stage="receiving")
    with remote.watch(control_topic(device, "transfer", machine)) as heard:
        while status.online and latest.stage != "installed":
            news = receive(heard, Transfer, timeout)
            if news is None:
                break
            if news.offer != offer.id:
                continue
            if news.stage == "refused":
                raise RemoteError(f"{device} refused: {printable(news.message)}")
            progress(max(0, news.received - latest.received))
            latest = msgspec.structs.replace(news, message=printable(news.message))
    return latest


def _place_offer(
    remote: Remote, device: str, machine: str, identity: str, bundle: bytes, by: str | None
) -> Offer:
    chunks = [bundle[at : at + CHUNK_BYTES] for at in range(0, len(bundle), CHUNK_BYTES)]
    offer_topic = control_topic(device, "offer", machine)
    earlier = claimed_order(remote.retained(offer_topic) or b"")
    heading = remote.heading(device, machine, by)
    # Another workstation's clock may be ahead of this one's.
    heading["serial"] = max(heading["serial"], _settled_serial(remote, device, machine) + 1)
    offer = Offer(
        **heading,
        identity=identity,
        size=len(bundle),
        sha256=hashlib.sha256(bundle).hexdigest(),
        chunks=[hashlib.sha256(chunk).hexdigest() for chunk in chunks],
    )
    messages = [(control_topic(device, "chunk", offer.id, n), c) for n, c in enumerate(chunks)]
    messages.append((offer_topic, remote.sign(offer)))
    # A device takes its chunks off the broker; those of an offer that it never saw go now.
    if isinstance(stale := earlier.get("chunks"), list):
        topics = (
            control_topic(device, "chunk", str(earlier.get("id")), n) for n in range(len(stale))
        )
        messages += [(topic, b"") for topic in topics]
    for first in range(0, len(messages), CHUNKS_AT_ONCE):
        remote.publish(messages[first : first + CHUNKS_AT_ONCE], retain=True)
    return offer


def _settled_serial(remote: Remote, device: str, machine: str) -> int:
    payload = remote.retained(control_topic(device, "transfer", machine))
    try:
        return msgspec.json.decode(payload or b"", type=Transfer).serial
    except (ValueError, RecursionError):
        return 0


def list_files(
    remote: Remote, device: str, machine: str, collection: Collection, *, by: str | None = None
) -> tuple[FileEntry, ...]:
    """Oldest first."""
    return remote.command(device, machine, ListFiles(collection), by=by).files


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
    status, failures = remote.target(device, machine), 0
    while True:
        try:
            request = ReadFile(collection, name, offset)
            reply = remote.command(
                device, machine, request, by=by, timeout=READ_SECONDS, status=status
            )
        except RemoteError as error:
            earlier, status = status, remote.target(device, machine)
            failures += 1
            passing = isinstance(error, NoAnswer) or status.boot != earlier.boot
            if not passing or failures == READ_ATTEMPTS:
                raise
            time.sleep(failures)
            continue
        with held.open("ab") as file:
            offset += file.write(reply.data)
        progress(len(reply.data))
        failures = 0
        if not reply.data or all(offset >= entry.size for entry in reply.files):
            return held.replace(path)
