"""Messages that the broker has not yet accepted: which goes next, and which goes when full."""

import heapq
from collections import Counter, deque
from collections.abc import Callable
from itertools import chain

import msgspec

from gearwarden.agent.delivery.database import Database

# In the order of sending; a full outbox drops from the other end.
KINDS = ("event", "trend", "spectra")
URGENT = -1
LEAST_BYTES = 2_000  # what a letter counts as at least, which bounds the index in memory


class Letter(msgspec.Struct, gc=False):
    sequence: int
    kind: str
    topic: str
    alarm: str
    size: int
    ready: bool = True  # neither in flight nor refused
    breaks: int = 0  # connections that ended with this as the only unanswered message


class Outbox:
    def __init__(
        self, database: Database, cap_bytes: float, is_active: Callable[[str, str], bool]
    ) -> None:
        """`is_active(topic, alarm)` says whether an event belongs to an alarm that is still on."""
        self._database, self._cap_bytes, self._is_active = database, cap_bytes, is_active
        self._letters: dict[str, dict[int, Letter]] = {kind: {} for kind in KINDS}
        self._bytes = 0
        self._turns: list[tuple[int, int, str]] = []  # a heap of rank, sequence and kind
        self._refused: dict[str, deque[Letter]] = {}
        self.dropped = Counter({kind: _count(database.recall(f"dropped.{kind}")) for kind in KINDS})
        for row in database.letters():
            if row[1] in KINDS:
                self._index(Letter(*row))
        self.rewind()

    def __len__(self) -> int:
        return sum(map(len, self._letters.values()))

    @property
    def refused(self) -> bool:
        return bool(self._refused)

    def holds_event(self, sequence: int) -> bool:
        return sequence in self._letters["event"]

    def add(self, sequence: int, kind: str, topic: str, payload: str, alarm: str = "") -> None:
        letter = Letter(sequence, kind, topic, alarm, len(payload))
        self._database.add_letter(sequence, kind, topic, alarm, payload)
        self._index(letter)
        if kind == "event":
            # Fresh news goes first, but never ahead of the same alarm's earlier events.
            for earlier in self._letters[kind].values():
                if earlier.alarm == alarm and earlier.topic == topic:
                    self._line_up(earlier, URGENT)
        else:
            self._line_up(letter, KINDS.index(kind))
        while self._bytes > self._cap_bytes and len(self) > 1:
            self.drop(self._least_needed())
        if len(self._turns) > 2 * len(self) + 100:
            self._line_up_all()

    def rewind(self) -> None:
        """For a new connection: everything is to be sent, the events of active alarms first."""
        self._refused.clear()
        for letter in self._all():
            letter.ready = True
        self._line_up_all()

    def take(self, urgent_only: bool = False) -> Letter | None:
        while self._turns and (not urgent_only or self._turns[0][0] == URGENT):
            _, sequence, kind = heapq.heappop(self._turns)
            letter = self._letters[kind].get(sequence)
            if letter and letter.ready:
                letter.ready = False
                return letter
        return None

    def waiting(self) -> bool:
        return bool(self._turns)

    def accept(self, letter: Letter) -> None:
        self._remove(letter)
        # Whatever made the broker refuse this topic may be over.
        for other in self._refused.pop(letter.topic, ()):
            self._release(other)

    def refuse(self, letter: Letter) -> None:
        """Keep it, out of the way of the others."""
        letter.ready = False
        if letter.sequence in self._letters[letter.kind]:
            self._refused.setdefault(letter.topic, deque()).append(letter)

    def retry(self) -> None:
        """Try one refused letter on each topic: all of them would waste a metered link."""
        for topic, letters in list(self._refused.items()):
            self._release(letters.popleft())
            if not letters:
                del self._refused[topic]

    def drop(self, letter: Letter) -> None:
        self._remove(letter)
        if refused := self._refused.get(letter.topic):
            if letter in refused:
                refused.remove(letter)
            if not refused:
                del self._refused[letter.topic]
        self.dropped[letter.kind] += 1
        self._database.remember(f"dropped.{letter.kind}", str(self.dropped[letter.kind]))

    def _least_needed(self) -> Letter:
        events = self._letters["event"].values()
        past = (letter for letter in events if not self._is_active(letter.topic, letter.alarm))
        lesser = (self._letters[kind].values() for kind in reversed(KINDS[1:]))
        return next(chain(*lesser, past, events))

    def _all(self) -> list[Letter]:
        return [letter for letters in self._letters.values() for letter in letters.values()]

    def _release(self, letter: Letter) -> None:
        letter.ready = True
        self._line_up(letter, self._rank(letter))

    def _rank(self, letter: Letter) -> int:
        urgent = letter.kind == "event" and self._is_active(letter.topic, letter.alarm)
        return URGENT if urgent else KINDS.index(letter.kind)

    def _line_up(self, letter: Letter, rank: int) -> None:
        if letter.ready:
            heapq.heappush(self._turns, (rank, letter.sequence, letter.kind))

    def _line_up_all(self) -> None:
        self._turns = sorted((self._rank(x), x.sequence, x.kind) for x in self._all() if x.ready)

    def _index(self, letter: Letter) -> None:
        self._letters[letter.kind][letter.sequence] = letter
        self._bytes += max(letter.size, LEAST_BYTES)

    def _remove(self, letter: Letter) -> None:
        if self._letters[letter.kind].pop(letter.sequence, None):
            self._bytes -= max(letter.size, LEAST_BYTES)
            self._database.remove_letter(letter.sequence)


def _count(text: str | None) -> int:
    return int(text) if text and text.isdecimal() else 0
