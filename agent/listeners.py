"""Further outlets for what the agent reports, chosen by the agent file."""

from collections.abc import Sequence
from typing import Protocol

from gearwarden.agent.config import AgentConfig
from gearwarden.agent.messages import Description, State, Trend
from gearwarden.models.events import Event
from gearwarden.models.machine import Machine

News = Event | State | Trend | Description


class Listener(Protocol):
    def start(self) -> None: ...

    def notify(self, message: News) -> None:
        """Called on the main thread, so it must not wait. An exception is logged, not fatal."""

    def close(self) -> None: ...


def make_listeners(config: AgentConfig, machines: Sequence[Machine]) -> list[Listener]:
    listeners: list[Listener] = []
    return listeners
