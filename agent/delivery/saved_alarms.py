"""What the gateway keeps of each alarm, and how that is saved."""

from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gearwarden.agent.protocol.alarm_state import AlarmState, Ending, Shelf, details_of
from gearwarden.agent.protocol.messages import ActiveAlarm
from gearwarden.models.decision.judge import rests_on_a_model
from gearwarden.models.events import Event

Judge = Literal["pipeline", "agent"]
UNSEEN_REGIME = "unseen_regime"


class Cause(Struct, frozen=True):
    """What ends an alarm, other than a measurement."""

    ending: Ending
    words: str  # completes "The alarm is withdrawn: ..."
    by: str = ""
    order: str = ""


class Alarm(Struct, frozen=True, kw_only=True):
    """It is kept after it has ended too, since it may be shelved then."""

    state: AlarmState
    event: Event  # its last raise or update
    judge: Judge
    learned: bool = False  # a model saw it, so only a model can see it gone
    # The model or the settings changed beneath it, and have not yet been seen to bear it out.
    # If it clears now, that is their doing and no proof of a recovery.
    unsettled_by: Cause | None = None
    raised: Event | None = None  # what gave it its severity; later words may tell of less
    lifted: Event | None = None  # the warning that this danger was before
    # The limit or model behind `raised` is gone, so the severity is being judged again.
    outdated_by: Cause | None = None
    capture: str | None = None
    note: str = ""
    shelved_until: str | None = None  # on the wall clock, only to be shown

    @property
    def name(self) -> str:
        return self.event.alarm

    @property
    def is_condition(self) -> bool:
        """Whether it says that the machine has changed or is damaged."""
        return is_condition(self.event)

    @property
    def is_sensor(self) -> bool:
        return self.judge == "pipeline" and self.event.kind == "sensor"

    @property
    def spoils_signal(self) -> bool:
        """Whether it calls a person to the machine or a sensor, so that neither can be trusted."""
        return self.event.severity != "info" and self.event.kind != "system"


def is_condition(event: Event) -> bool:
    if event.kind != "machine":
        return event.alarm == UNSEEN_REGIME
    return event.evidence.get("layer") == "condition" or rests_on_a_model(event)


def is_learned(event: Event) -> bool:
    return is_condition(event) and rests_on_a_model(event)


class _Saved(Struct):
    version: Literal[2]
    alarms: dict[str, Alarm]


class _ShelvingV1(Struct):
    event: Event
    seconds: float
    until: str


class _SavedV1(Struct, forbid_unknown_fields=True):
    active: dict[str, ActiveAlarm] = {}
    shelved: dict[str, _ShelvingV1] = {}


def encode_alarms(alarms: dict[str, Alarm], now: float) -> str:
    """A shelving is saved as the time left: no clock tells how long the gateway was off."""
    return msgspec.json.encode(_Saved(2, _shifted(alarms, -now))).decode()


def decode_alarms(text: str | None, now: float) -> dict[str, Alarm]:
    try:
        return _shifted(msgspec.json.decode(text or "", type=_Saved).alarms, now)
    except msgspec.DecodeError:
        pass
    try:
        return _shifted(_upgraded(msgspec.json.decode(text or "", type=_SavedV1)), now)
    except msgspec.DecodeError:  # none yet, or rescued from a damaged database
        return {}


def _shifted(alarms: dict[str, Alarm], seconds: float) -> dict[str, Alarm]:
    shifted = dict(alarms)
    for name, alarm in alarms.items():
        if shelf := alarm.state.shelf:
            state = alarm.state.shelved(replace(shelf, ends=shelf.ends + seconds))
            shifted[name] = replace(alarm, state=state)
    return shifted


def _upgraded(saved: _SavedV1) -> dict[str, Alarm]:
    alarms = {}
    for name in [*saved.active, *saved.shelved]:
        active, shelving = saved.active.get(name), saved.shelved.get(name)
        event = active.event if active else saved.shelved[name].event
        alarms[name] = Alarm(
            state=AlarmState(
                active=bool(active),
                level=event.level,
                since=active.since if active else None,
                acknowledged_by=active.acknowledged_by if active else None,
                shelf=Shelf(shelving.event.level, shelving.seconds) if shelving else None,
            ),
            event=event,
            judge="agent" if name.startswith(("source.", "agent.")) else "pipeline",
            learned=is_learned(event),
            capture=details_of(event).capture,
            shelved_until=shelving.until if shelving else None,
        )
    return alarms
