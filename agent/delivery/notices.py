"""Alarms about the gateway itself."""

from collections.abc import Callable

from gearwarden.agent.delivery.active_alarms import ActiveAlarms
from gearwarden.agent.delivery.database import Database
from gearwarden.agent.delivery.publisher import Publisher
from gearwarden.agent.delivery.saved_alarms import Cause
from gearwarden.models.events import Condition

NOTICE_SECONDS = 3600.0  # how long an alarm about something that happened once stays up
CARRIED_OVER_SECONDS = 60.0  # an earlier run's trouble is over unless it shows again by then
# These tell of something that happened once, which a restart does not undo.
HAPPENINGS = (
    "agent.cache_damaged",
    "agent.database_damaged",
    "agent.ledger_damaged",
    "agent.restarted",
    "agent.settings",
    "agent.state_lost",
)
DATABASE_SECONDS, BROKER_SECONDS = 20.0, 10.0


class Notices:
    """For the main thread."""

    def __init__(
        self,
        alarms: ActiveAlarms,
        database: Database,
        publisher: Publisher | None,
        now: Callable[[], float],
    ) -> None:
        self._alarms, self._database, self._publisher, self._now = alarms, database, publisher, now
        self._expiries = {
            alarm.name: now()
            + (NOTICE_SECONDS if alarm.name in HAPPENINGS else CARRIED_OVER_SECONDS)
            for alarm in alarms.active
        }
        self._dropped = publisher.outbox.dropped.total() if publisher else 0

    def give(self, alarm: str, condition: Condition, seconds: float = NOTICE_SECONDS) -> None:
        """It ends unless it is given again within `seconds`."""
        self._expiries[alarm] = self._now() + seconds
        self._alarms.report(alarm, condition)

    def tick(self) -> None:
        self._check_database()
        if self._publisher:
            self._check_broker(self._publisher)
        now = self._now()
        if over := [alarm for alarm, expiry in self._expiries.items() if now >= expiry]:
            for name in over:
                del self._expiries[name]
            cause = Cause("expired", "it has not happened again")
            self._alarms.end(lambda alarm: alarm.name in over, cause)

    def _check_database(self) -> None:
        database = self._database
        if damage := database.damage:
            database.damage = None
            words = f"The database was damaged ({damage}). What could be read is in a new one."
            self.give("agent.database_damaged", Condition("warning", words))
        if database.failure:
            words = (
                f"The database cannot be written ({database.failure}). Monitoring goes on, but a "
                "restart would lose the messages that the broker has not yet taken."
            )
            self.give("agent.database", Condition("warning", words), DATABASE_SECONDS)

    def _check_broker(self, publisher: Publisher) -> None:
        if publisher.refusals:
            topic, reason = next(iter(publisher.refusals.items()))
            words = f"The broker refuses {topic}: {reason}. The messages wait in the outbox."
            self.give("agent.broker_refuses", Condition("warning", words), BROKER_SECONDS)
        if publisher.echoes and publisher.echoes.deaf:
            words = (
                "On MQTT 3.1.1 a broker does not say when it discards an event, and this one does "
                "not let the gateway hear its own. Let it read its own topics, or use MQTT 5."
            )
            self.give("agent.unconfirmed", Condition("info", words))
        dropped = publisher.outbox.dropped
        if dropped.total() > self._dropped:
            self._dropped = dropped.total()
            words = "The outbox has dropped messages: spectra go first, then trends, then events."
            self.give("agent.outbox", Condition("warning", words, dict(dropped)))
