"""One push to one device, in words; and the stricter test that a canary has to pass."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from gearwarden.agent.protocol.commands import Rollback
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.agent.protocol.messages import State
from gearwarden.tools.remote.client import FateUnknown, Remote, RemoteError, printable
from gearwarden.tools.remote.fleet import Target
from gearwarden.tools.remote.pushes import Parcel, send

LEAST_JUDGED_WINDOWS = 5
JUDGING_SECONDS = 15.0  # beyond the soak, for a machine that shows no sign of being judged


@dataclass(frozen=True)
class Rollout:
    remote: Remote
    parcel: Parcel
    note: str
    timeout: float
    progress: Callable[[int], object]  # told of each further number of bytes

    def send(self, target: Target) -> str:
        pushed = self._push(target)
        return pushed.message if pushed.settled else f"waiting: {pushed.message}"

    def try_on_canary(self, target: Target, soak: float) -> str:
        if not self.remote.target(*target).online:
            raise RemoteError("a canary must be online; name another first, or give --canaries 0")
        device, machine = target
        before = self.remote.state(*target)
        pushed = self._push(target)
        if pushed.fate != "done":
            raise FateUnknown(f"the canary has not proved it yet: {pushed.message}")
        time.sleep(soak)
        after = self._once_judged(target)
        if failing := canary_failing(before, after):
            undone = "Nothing had changed."
            if after.setup != before.setup:
                rollback = self.remote.order(device, machine, Rollback(), setup=after.setup)
                undone = rollback.message
                if rollback.fate != "done":
                    undone = f"The rollback is {rollback.fate}: {undone}"
            raise RemoteError(f"{printable(failing)} {undone}")
        return f"{pushed.message} As a canary it judged the running machine, and raised no alarm."

    def _once_judged(self, target: Target) -> State:
        """Rows of telemetry may be minutes apart, so each judged window renews the patience."""
        state, since = self.remote.state(*target), time.monotonic()
        while state.judged_windows < LEAST_JUDGED_WINDOWS:
            unread = state.state == "unknown" and not state.doubt
            promising = state.connected and (unread or state.state in ("running", "settling"))
            if time.monotonic() - since >= (self.timeout if promising else JUDGING_SECONDS):
                break
            time.sleep(0.5)
            earlier, state = state, self.remote.state(*target)
            if state.judged_windows > earlier.judged_windows:
                since = time.monotonic()
        return state

    def _push(self, target: Target) -> OrderRecord:
        shown = 0

        def show(news: OrderRecord) -> None:
            nonlocal shown
            sent = round(self.parcel.size * (1.0 if news.progress is None else news.progress))
            self.progress(max(0, sent - shown))
            shown = max(shown, sent)

        device, machine = target
        record = send(
            self.remote,
            device,
            machine,
            self.parcel,
            note=self.note,
            timeout=self.timeout,
            on_news=show,
        )
        if record.fate not in ("waiting", "done"):
            raise RemoteError(f"{record.fate}: {record.message}")
        return record


def canary_failing(before: State, after: State) -> str:
    """Why the push has not shown itself fit; empty if it has. Silence alone shows nothing."""
    # By name, level and start: new words for an old alarm make no new one.
    old = {(alarm.event.alarm, alarm.event.level, alarm.since) for alarm in before.alarms}
    for alarm in after.alarms:
        event = alarm.event
        if event.severity != "info" and (event.alarm, event.level, alarm.since) not in old:
            return f"the canary raised an alarm: {event.message}"
    if after.judged_windows < LEAST_JUDGED_WINDOWS:
        if after.state == "running":
            return "the canary's readings come too seldom to tell; give a longer --timeout."
        return (
            f'the canary did not judge its machine as running, but as "{after.state}". If it does '
            "run, the model is wrong, perhaps trained in another unit; if not, name another first."
        )
    standings = [state.verdict and state.verdict.standing for state in (before, after)]
    if standings == ["healthy", "suspect"]:
        return "the canary was healthy, and is now past a limit."
    return ""
