"""How much was written to the card in the last 24 hours, across restarts."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec

from gearwarden.agent.host.files import Chores, write_atomically


class _Saved(msgspec.Struct):
    by_hour: dict[int, int]  # bytes, by the hours since 1970
    version: Literal[1] = 1


class DailyWrites:
    """For one thread."""

    def __init__(self, path: Path, chores: Chores) -> None:
        self._path, self._chores = path, chores
        self._by_hour: dict[int, int] = {}
        with suppress(OSError, ValueError):
            self._by_hour = msgspec.json.decode(path.read_bytes(), type=_Saved).by_hour

    def total(self) -> int:
        return sum(self._recent().values())

    def add(self, size: int) -> None:
        self._by_hour, hour = self._recent(), _hour()
        self._by_hour[hour] = self._by_hour.get(hour, 0) + size
        saved = msgspec.json.encode(_Saved(self._by_hour))
        self._chores.do(partial(write_atomically, self._path, saved))

    def _recent(self) -> dict[int, int]:
        # Either way, since a gateway may boot with a clock that is somewhat behind.
        now = _hour()
        return {hour: size for hour, size in self._by_hour.items() if abs(now - hour) <= 24}


def _hour() -> int:
    return int(time.time() // 3600)
