"""Further outlets for what the agent reports, chosen by the agent file."""

from collections.abc import Sequence
from typing import Protocol

from gearwarden.agent.config import AgentConfig
from gearwarden.agent.messages import Description, State, Trend
from gearwarden.models.errors import InputError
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
    if config.sparkplug:
        from gearwarden.agent.sparkplug import SparkplugListener

        if not config.mqtt:
            raise InputError("the agent file has [sparkplug], which needs [mqtt] for its broker")
        listeners.append(SparkplugListener(config.sparkplug, config.mqtt, config.device))
    return listeners
