"""Files that survive a power cut and keep to a budget, and the thread that writes them."""

import hashlib
import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue

log = logging.getLogger(__name__)

MOST_WAITING_CHORES = 1000


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A draft to write to. Afterwards `path` is either as it was or whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield draft
        _sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    with suppress(OSError):  # the file is in place, and not every share can sync a folder
        _sync(path.parent)


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomically(path) as draft:
        draft.touch(mode)
        draft.write_bytes(data)


def folder_name(name: str) -> str:
    """A folder's name for any machine's name. Two names never share one."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name)
    return (
        name if plain == name else f"{plain[:60]}.{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    )


class Archive:
    """A folder of numbered files, of which the oldest make room for the newest."""

    def __init__(self, folder: Path, budget_bytes: float, most_files: int) -> None:
        self.folder = folder
        self._budget_bytes, self._most_files = budget_bytes, most_files
        self._number = max((_number(path) for path in self.files()), default=0)

    def files(self) -> list[Path]:
        """Oldest first, by their numbers: the clock may have been anywhere."""
        return sorted(self.folder.glob("[0-9]*-*"), key=_number)

    def next_path(self, suffix: str) -> Path:
        self._number += 1
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        return self.folder / f"{self._number:06d}-{stamp}{suffix}"

    def prune(self) -> None:
        """Keep to the budget, though never without the newest file."""
        used = 0
        for newer, path in enumerate(reversed(self.files())):
            used += path.stat().st_size
            if newer and (used > self._budget_bytes or newer >= self._most_files):
                path.unlink()

    def clear(self) -> None:
        for path in self.folder.glob("*"):
            path.unlink()


class Chores:
    """Runs file writes in order on a thread of their own, so that a slow card delays no alarm."""

    def __init__(self, on_failure: Callable[[str], None]) -> None:
        self._on_failure = on_failure
        self._waiting: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="files", daemon=True)
        self._thread.start()

    def do(self, chore: Callable[[], object]) -> None:
        if self._waiting.qsize() < MOST_WAITING_CHORES:
            self._waiting.put(chore)
        else:
            self._on_failure("the disk does not keep up")

    def finish(self, timeout: float) -> None:
        self._waiting.put(None)
        self._thread.join(timeout)

    def _work(self) -> None:
        while chore := self._waiting.get():
            try:
                chore()
            except OSError as error:
                self._on_failure(error.strerror or str(error))
            except Exception as error:
                log.exception("writing a file failed")
                self._on_failure(repr(error))
            del chore  # it may hold a whole capture


def _number(path: Path) -> int:
    digits = path.name.partition("-")[0]
    return int(digits) if digits.isdecimal() else 0


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
