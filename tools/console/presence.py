"""The console's own alarms: a lost broker, a silent gateway, a name used twice."""

import sqlite3
import time

from gearwarden.agent.protocol.messages import GATEWAY
from gearwarden.tools.console import alarm_history
from gearwarden.tools.console.alarm_history import OWN_EPOCH, AlarmKey
from gearwarden.tools.console.fleet import SILENT_ALARM, Hearing
from gearwarden.tools.console.ingest import Ingest

# A restart of an agent calls nobody out, nor does one of the broker.
SILENCE_DELAY_SECONDS = 5
BROKER_DELAY_SECONDS = 45
BROKER_ALARM = AlarmKey("_console", GATEWAY, "broker_unreachable")
SHARED_NAME_ALARM = "gateway_name_shared"


class Presence:
    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest
        self._suspected_at: dict[AlarmKey, float] = {}

    def judge(self, db: sqlite3.Connection, hearing: Hearing, broker_lost: bool) -> None:
        """While the console is not `listening`, nothing is concluded about any gateway."""
        own = alarm_history.episodes(db, f"ended IS NULL AND epoch = {OWN_EPOCH}")
        raised, clock = {episode.key for episode in own}, time.monotonic()
        trouble = self._gateway_trouble(hearing, raised) if hearing.listening else {}
        if broker_lost:
            trouble[BROKER_ALARM] = "The console cannot hear the broker, so no alarm can reach it."
        self._suspected_at = {key: self._suspected_at.get(key, clock) for key in trouble}
        delay = BROKER_DELAY_SECONDS if broker_lost else SILENCE_DELAY_SECONDS
        for key, first in self._suspected_at.items():
            if key not in raised and clock - first >= delay and not _gateway_says_so(db, key):
                self._ingest.own_event(db, key, True, trouble[key], hearing.now)
        for key in raised - trouble.keys() if hearing.listening else ():
            self._ingest.own_event(db, key, False, self._all_clear(key), hearing.now)

    def _gateway_trouble(self, hearing: Hearing, raised: set[AlarmKey]) -> dict[AlarmKey, str]:
        trouble = {}
        for device, gateway in self._ingest.fleet.gateways.items():
            if gateway.retired:
                continue
            if hearing.now < gateway.shared_until:
                trouble[AlarmKey(device, GATEWAY, SHARED_NAME_ALARM)] = (
                    f"Two gateways report as {device}, so their readings are mixed up."
                    " Give one of them another `device` in its agent file."
                )
            if why := gateway.silence(hearing.now):
                key = AlarmKey(device, GATEWAY, SILENT_ALARM)
                if hearing.is_silent(gateway, key in raised):
                    trouble[key] = f"Gateway {device} {why}. No alarm from its machines can arrive."
        return trouble

    def _all_clear(self, key: AlarmKey) -> str:
        if key == BROKER_ALARM:
            return "The console hears the broker again."
        if self._ingest.fleet.gateways[key.device].retired:
            return f"Gateway {key.device} was retired."
        if key.alarm == SHARED_NAME_ALARM:
            return f"Only one gateway reports as {key.device} now."
        return f"Gateway {key.device} is reporting again."


def _gateway_says_so(db: sqlite3.Connection, key: AlarmKey) -> bool:
    """Where the broker lets them hear each other, two gateways with one name say so."""
    active = alarm_history.active(db, key.device, GATEWAY) if key.alarm == SHARED_NAME_ALARM else []
    return any(episode.alarm == "agent.duplicate_name" for episode in active)
