"""Further outlets for what the agent reports, chosen by the agent file."""

from typing import Protocol

from gearwarden.agent.protocol.measurements import Trend
from gearwarden.agent.protocol.messages import MachineReport, State, Status
from gearwarden.models.events import Event

News = Event | State | Status | Trend | MachineReport


class Output(Protocol):
    def start(self) -> None: ...

    def notify(self, message: News) -> None:
        """Called on the main thread, so it must not wait. An exception is logged, not fatal."""

    def close(self) -> None: ...
