"""A pushed model on its way in. What has arrived is on disk, so a restart carries on."""

import hashlib
from pathlib import Path

from gearwarden.agent.protocol.commands import Offer, Refusal
from gearwarden.models.bundle.file import MAX_BUNDLE_BYTES

CHUNKS_AHEAD = 4


class Download:
    def __init__(self, offer: Offer, folder: Path) -> None:
        if offer.size > MAX_BUNDLE_BYTES:
            raise Refusal(f"the model is larger than {MAX_BUNDLE_BYTES:,} bytes")
        chunks = -(-offer.size // offer.chunk_bytes)
        if len(offer.chunks) != chunks or offer.settings_bytes > offer.size:
            raise Refusal("its chunks do not add up to its size")
        self.offer = offer
        self._path = folder / "incoming.part"
        self._early: dict[int, bytes] = {}
        self._next = 0
        folder.mkdir(parents=True, exist_ok=True)
        with self._path.open("a+b") as file:
            file.seek(0)
            while not self.complete and self._is_chunk(self._next, file.read(offer.chunk_bytes)):
                self._next += 1
            file.truncate(self.received)

    @property
    def received(self) -> int:
        return min(self._next * self.offer.chunk_bytes, self.offer.size)

    @property
    def complete(self) -> bool:
        return self._next == len(self.offer.chunks)

    def wanted(self) -> set[int]:
        last = min(self._next + CHUNKS_AHEAD, len(self.offer.chunks))
        return set(range(self._next, last)) - self._early.keys()

    def add(self, number: int, chunk: bytes) -> None:
        if number not in self.wanted():
            return
        if not self._is_chunk(number, chunk):
            raise Refusal(f"chunk {number} is not the one that was signed")
        self._early[number] = chunk
        with self._path.open("ab") as file:
            while self._next in self._early:
                file.write(self._early.pop(self._next))
                self._next += 1

    def take(self) -> bytes:
        bundle = self._path.read_bytes()
        self._path.unlink()
        if hashlib.sha256(bundle).hexdigest() != self.offer.sha256:
            raise Refusal("the model is not the one that was signed")
        return bundle

    def _is_chunk(self, number: int, chunk: bytes) -> bool:
        digest = hashlib.sha256(chunk).hexdigest()
        return len(chunk) <= self.offer.chunk_bytes and digest == self.offer.chunks[number]
