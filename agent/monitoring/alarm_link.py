"""A scoring thread's way to its machine's ActiveAlarms, which live on the main thread."""

from functools import partial

from gearwarden.agent.context import Context, ask
from gearwarden.agent.delivery.active_alarms import Choice, Outdated
from gearwarden.agent.delivery.saved_alarms import Alarm, Cause
from gearwarden.models.events import Condition, Event, Kind


class AlarmLink:
    """See ActiveAlarms for what each method does. Only `now` waits."""

    def __init__(self, machine: str, context: Context) -> None:
        self._owner, self._post = context.reporter.alarms[machine], context.post

    @property
    def active(self) -> tuple[Alarm, ...]:
        """These may be a moment behind."""
        return self._owner.active

    def past(self) -> list[Alarm]:
        """Only before the scoring thread has started."""
        return self._owner.past()

    def now(self) -> tuple[Alarm, ...]:
        """The active ones, once all that this thread has said is applied."""
        return ask(self._post, lambda: self._owner.active).result()

    def take(self, events: list[Event], with_model: bool) -> None:
        self._post(partial(self._owner.take, events, with_model))

    def report(
        self, name: str, condition: Condition | None, kind: Kind = "system", reword: bool = False
    ) -> None:
        self._post(partial(self._owner.report, name, condition, kind, reword))

    def end(self, chosen: Choice, cause: Cause, unshelve: bool = False) -> None:
        self._post(partial(self._owner.end, chosen, cause, unshelve=unshelve))

    def unsettle(self, cause: Cause | None, is_outdated: Outdated | None = None) -> None:
        self._post(partial(self._owner.unsettle, cause, is_outdated))
