"""On MQTT 3.1.1 a broker acknowledges even what it discards. Hearing an event back is the proof."""

from collections.abc import Callable

from gearwarden.agent.delivery.database import Database
from gearwarden.agent.delivery.outbox import Letter

ECHO_SECONDS = 10.0  # after the acknowledgement, which the echo has as a rule overtaken
MOST_SENT_AGAIN = 1000
UNPROVEN_SINCE = "unproven_since"


class Echoes:
    """For the main thread.

    Access rules may forbid the gateway to read its topics at all, which shows in that it does not
    hear its status either. It then has to take the broker's word, but notes from which event on,
    so that those can be sent again once the rules are mended.
    """

    def __init__(
        self,
        database: Database,
        on_proven: Callable[[Letter], None],
        on_swallowed: Callable[[Letter], None],
    ) -> None:
        self.deaf = False
        self._database, self._on_proven, self._on_swallowed = database, on_proven, on_swallowed
        self._hears = False
        self._awaited: dict[int, tuple[Letter, float]] = {}  # by sequence, with the time due
        self._early: set[int] = set()

    @property
    def busy(self) -> bool:
        return self._hears and bool(self._awaited)

    def connected(self) -> None:
        self._hears = False
        self._awaited.clear()
        self._early.clear()

    def acknowledged(self, letter: Letter, now: float) -> None:
        if letter.sequence in self._early:
            self._early.remove(letter.sequence)
            self._on_proven(letter)
        else:
            self._awaited[letter.sequence] = letter, now + ECHO_SECONDS

    def heard_event(self, sequence: int, in_flight: bool) -> None:
        if awaited := self._awaited.pop(sequence, None):
            self._on_proven(awaited[0])
        elif in_flight:
            self._early.add(sequence)

    def heard_status(self) -> list[tuple[int, str]]:
        """Returns the sequence and text of each event that was given up without proof."""
        self._hears, self.deaf = True, False
        since = self._database.recall(UNPROVEN_SINCE) or ""
        if not since.isdecimal():
            return []
        self._database.remember(UNPROVEN_SINCE, "")
        return self._database.events_since(int(since), MOST_SENT_AGAIN)

    def tick(self, now: float) -> None:
        while self._awaited:
            sequence, (letter, due) = next(iter(self._awaited.items()))
            if now < due:
                return
            del self._awaited[sequence]
            if self._hears:
                self._on_swallowed(letter)
                continue
            self.deaf = True
            since = self._database.recall(UNPROVEN_SINCE) or ""
            if not since.isdecimal() or sequence < int(since):
                self._database.remember(UNPROVEN_SINCE, str(sequence))
            self._on_proven(letter)
