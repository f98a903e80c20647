"""MQTT messages to rows of a machine's channels. No I/O, and no clock of its own.

A row goes out when every topic has been heard, or shortly after the first of them. A channel
with no news keeps its last value until that is stale, and is then NaN.
"""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from gearwarden.firmware_bridge.config import Mqtt, MqttValue
from gearwarden.firmware_bridge.drivers.json_values import (
    ABSENT,
    as_number,
    as_time,
    decode,
    find,
    is_date,
)
from gearwarden.firmware_bridge.drivers.named_values import match_channels
from gearwarden.firmware_bridge.row_interval import (
    FIRST_ROW_SECONDS,
    LEAST_STALE_SECONDS,
    RowInterval,
)
from gearwarden.firmware_bridge.source import Block, SourceError, StreamInfo

TIME_FIELDS = ("time", "timestamp", "ts")
GATHER_SECONDS = 0.2  # for the other topics of a device that sends one for each value
MOST_AHEAD_SECONDS = 86_400.0  # a time further ahead comes from a clock that was never set
REMEMBERED_MESSAGES = 64


@dataclass
class _Channel:
    column: int
    key: str  # its field in a message
    value: float = math.nan
    heard: float | None = None  # on the monotonic clock
    interval: RowInterval = field(default_factory=RowInterval)


@dataclass
class _Topic:
    channels: list[_Channel] = field(default_factory=list)
    latest: float = -math.inf  # the newest of its messages' own times
    recent: deque[int] = field(default_factory=lambda: deque(maxlen=REMEMBERED_MESSAGES))
    problem: str = ""  # why its last message was of no use


class RowBuilder:
    def __init__(self, config: Mqtt, stream: StreamInfo) -> None:
        self._config = config
        values, self._scales, self._offsets = match_channels(
            "value", config.values, stream, MqttValue
        )
        self.topics: dict[str, _Topic] = {}
        for column, value in enumerate(values):
            topic = value.topic or config.topic
            if not topic:
                raise SourceError(f"channel {value.name!r} has no `topic`", retry=False)
            if set(topic) & set("+#"):
                raise SourceError(
                    f"topic {topic!r}: + and # would mix several devices; name one topic", False
                )
            channel = _Channel(column, value.field or value.name)
            self.topics.setdefault(topic, _Topic()).channels.append(channel)
        self.rows: deque[Block] = deque()
        self.due = math.inf  # when the row that is being gathered goes out
        self._gathered: set[str] = set()
        self._time: float | None = None
        self._first_heard = math.inf

    def add(self, name: str, payload: bytes, retained: bool, now: float, unix: float) -> None:
        """`now` is the monotonic time of arrival, and `unix` the same by the calendar."""
        if not (topic := self.topics.get(name)):
            return
        message = decode(payload)
        try:
            news = _values(topic, message)
            own_time = self._own_time(topic, message, payload, retained, unix)
        except ValueError as problem:
            topic.problem = str(problem)
            return
        topic.problem, self._first_heard = "", min(self._first_heard, now)
        if name in self._gathered:
            self.finish_row(now)
        for channel, value in news:
            if channel.heard is not None:
                channel.interval.note(now - channel.heard, self._is_stale(channel, now))
            channel.value, channel.heard = value, now
        self._gathered.add(name)
        self._time = unix if own_time is None else own_time
        self.due = min(self.due, now + GATHER_SECONDS)
        if len(self._gathered) == len(self.topics):
            self.finish_row(now)

    def finish_row(self, now: float) -> None:
        row = np.full(len(self._scales), np.nan)
        for topic in self.topics.values():
            for channel in topic.channels:
                if not self._is_stale(channel, now):
                    row[channel.column] = channel.value
        if not np.isnan(row).all():
            samples = (row * self._scales + self._offsets)[np.newaxis]
            self.rows.append(Block(samples, None, time=self._time))
        self._gathered, self.due = set(), math.inf

    def missing(self, now: float, with_problems: bool) -> str:
        """Which channels have no value, and what is known of why."""
        parts = []
        for name, topic in self.topics.items():
            lacking = [
                repr(channel.key)
                for channel in topic.channels
                if self._is_stale(channel, now) or math.isnan(channel.value)
            ]
            if lacking or (with_problems and topic.problem):
                what = f"no fresh number for {', '.join(lacking)}" if lacking else "no news"
                parts.append(f"{what} on {name}" + (f" ({topic.problem})" if topic.problem else ""))
        return "; ".join(parts)

    def may_only_be_slow(self, now: float) -> bool:
        """Whether all that is missing has never been heard, and it is early days for that."""
        if now - self._first_heard > (self._config.silence or FIRST_ROW_SECONDS):
            return False
        channels = [channel for topic in self.topics.values() for channel in topic.channels]
        return not any(
            math.isnan(channel.value) or self._is_stale(channel, now)
            for channel in channels
            if channel.heard is not None
        )

    def _is_stale(self, channel: _Channel, now: float) -> bool:
        limit = self._config.silence or channel.interval.stale_after()
        return channel.heard is None or now - channel.heard > limit

    def _own_time(
        self, topic: _Topic, message: object, payload: bytes, retained: bool, unix: float
    ) -> float | None:
        """Raises ValueError for a message that is not news."""
        stated = self._config.time_field
        stamps = [find(message, name) for name in ([stated] if stated else TIME_FIELDS)]
        moment = next(filter(None, map(as_time, stamps)), None)
        if stated and moment is None:
            raise ValueError(f"{stated!r} is not Unix time, or ISO 8601 with a zone")
        if moment and moment > unix + MOST_AHEAD_SECONDS:
            moment = None
        # The broker hands a retained message to every new subscriber, however old it is.
        oldest = self._config.silence or LEAST_STALE_SECONDS
        if retained and not (moment and abs(unix - moment) <= oldest):
            raise ValueError("there is only a retained message, which may be old")
        # With no stamp, a repeat cannot be told from a steady value.
        stamped = moment or any(map(is_date, stamps))
        if stamped and (hash(payload) in topic.recent or (moment and moment < topic.latest)):
            raise ValueError("the time in its messages does not move on")
        topic.recent.append(hash(payload))
        if moment:
            topic.latest = min(moment, unix)  # one wrong time ahead must not shut out the rest
        return moment


def _values(topic: _Topic, message: object) -> list[tuple[_Channel, float]]:
    if len(topic.channels) == 1 and not math.isnan(bare := as_number(message)):
        return [(topic.channels[0], bare)]
    found = [(channel, find(message, channel.key)) for channel in topic.channels]
    if news := [(channel, as_number(value)) for channel, value in found if value is not ABSENT]:
        return news
    if isinstance(message, dict):
        raise ValueError(f"its messages have the fields {ascii(list(message)[:12])[:200]}")
    raise ValueError(f"its messages are not JSON objects, such as {str(message)[:60]!a}")
