"""Retained messages fetched topic by topic, since some brokers send none to a wildcard."""

from collections.abc import Iterator, Sequence

from gearwarden.agent.protocol.messages import machine_topic, status_topic
from gearwarden.tools.console.fleet import Fleet


def missing_status(fleet: Fleet, devices: Sequence[str]) -> list[str]:
    known = fleet.gateways
    return [status_topic(d) for d in devices if d not in known or known[d].status is None]


def missing_state(fleet: Fleet) -> list[str]:
    return [machine_topic(m.device, m.name, "state") for m in fleet.in_service() if not m.state]


def missing_or_stale(fleet: Fleet, now: float) -> Iterator[tuple[str, str]]:
    """Each topic worth asking for, and a stamp that changes when it is worth asking again."""
    for device, gateway in list(fleet.gateways.items()):
        if not gateway.retired and (gateway.status is None or gateway.silence(now)):
            yield status_topic(device), ""
    for machine in fleet.in_service():
        state, description = machine.state, machine.description
        if state is None or description is None or description.model != state.model:
            for kind in ("state", "description", "orders"):
                yield machine_topic(machine.device, machine.name, kind), str(state and state.model)
