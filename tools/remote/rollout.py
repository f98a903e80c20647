"""One model to one device, in words; and the stricter test that a canary has to pass."""

import time
from dataclasses import dataclass

from gearwarden.agent.protocol.commands import Rollback, Transfer
from gearwarden.agent.protocol.messages import State, machine_topic
from gearwarden.models.bundle.file import bundle_version
from gearwarden.models.events import Event
from gearwarden.tools.remote.client import Remote, RemoteError, printable
from gearwarden.tools.remote.transfers import Progress, push


@dataclass(frozen=True)
class Rollout:
    remote: Remote
    machine: str
    bundle: bytes
    timeout: float
    progress: Progress

    def send(self, device: str) -> str:
        return self._in_words(self._push(device))

    def try_on_canary(self, device: str, soak: float) -> str:
        if not self.remote.target(device, self.machine).online:
            raise RemoteError("a canary must be online; name another first, or give --canaries 0")
        before = self._call_outs(device)
        transfer = self._push(device)
        if transfer.stage != "installed":
            raise RemoteError(f"the canary has not proved it: {self._in_words(transfer)}")
        time.sleep(soak)
        if new := [event for key, event in self._call_outs(device).items() if key not in before]:
            try:
                undone = self.remote.command(device, self.machine, Rollback()).message
            except RemoteError as error:
                undone = f"It could not be rolled back: {error}"
            raise RemoteError(f"the canary raised an alarm: {printable(new[0].message)} {undone}")
        return f"{self._in_words(transfer)}, and raised no alarm as a canary"

    def _push(self, device: str) -> Transfer:
        return push(
            self.remote,
            device,
            self.machine,
            self.bundle,
            timeout=self.timeout,
            progress=self.progress,
        )

    def _call_outs(self, device: str) -> dict[tuple[str, int, str | None], Event]:
        """By name, level and start: new words for an old alarm make no new one."""
        state = self.remote.latest(machine_topic(device, self.machine, "state"), State)
        if state is None:
            raise RemoteError(f"{device} has reported no state for {self.machine!r}")
        return {
            (alarm.event.alarm, alarm.event.level, alarm.since): alarm.event
            for alarm in state.alarms
            if alarm.event.severity != "info"
        }

    def _in_words(self, transfer: Transfer) -> str:
        model = f"model {bundle_version(self.bundle)}"
        if transfer.stage == "installed":
            return f"{model} is installed"
        if transfer.stage == "trial":
            return f"{model} is in use, and on trial until more samples have arrived"
        if transfer.received:
            return f"{model} is {transfer.received / len(self.bundle):.0%} there; it will carry on"
        return f"{model} waits at the broker until the device returns"
