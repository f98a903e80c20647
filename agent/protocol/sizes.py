"""Keeps retained messages within what hosted brokers take, by giving up detail step by step."""

from collections.abc import Iterator
from typing import TypeVar, cast

import msgspec
from msgspec.structs import replace

from gearwarden.agent.protocol.fates import Orders
from gearwarden.agent.protocol.messages import ActiveAlarm, MachineReport, State, Status

MAX_RETAINED_BYTES = 62_000  # 64 KB, with room for the topic
SHORT_TEXT = 120

Retained = State | Status | MachineReport | Orders


R = TypeVar("R", bound=Retained)


def fitted(message: R) -> R:
    for shorter in _shortenings(message):
        if len(msgspec.json.encode(shorter)) <= MAX_RETAINED_BYTES:
            break
    return cast(R, shorter)


def encode_retained(message: Retained) -> bytes:
    if isinstance(message, State):
        message = _without_repetition(message)
    return msgspec.json.encode(fitted(message))


def _without_repetition(state: State) -> State:
    """On a metered link, an alarm's words are not worth sending twice in every state."""
    verdict = state.verdict
    if not verdict or all(alarm.event.message != verdict.reason for alarm in state.alarms):
        return state
    first, stop, _ = verdict.reason.partition(". ")
    return replace(state, verdict=replace(verdict, reason=first + stop.strip()))


def _shortenings(message: Retained) -> Iterator[Retained]:
    yield message
    match message:
        case State() | Status():  # the events themselves were sent whole
            shelved = [replace(shelf, note="") for shelf in message.shelved]
            for text in (None, SHORT_TEXT, 0):
                alarms = [_brief(alarm, text) for alarm in message.alarms]
                yield replace(message, alarms=alarms, shelved=shelved)
        case MachineReport():
            yield replace(message, summary=None)
            yield replace(message, summary=None, differences=message.differences[:10])
        case Orders():
            for first in range(1, len(message.orders)):
                yield replace(message, orders=message.orders[first:])


def _brief(alarm: ActiveAlarm, text: int | None) -> ActiveAlarm:
    evidence = {key: value for key, value in alarm.event.evidence.items() if key == "fault"}
    event = replace(alarm.event, message=alarm.event.message[:text], evidence=evidence)
    return replace(alarm, event=event, note=alarm.note[:text])
