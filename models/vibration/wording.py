"""The sentences and evidence of alarms on vibration."""

from typing import Any

import numpy as np

from gearwarden.models.diagnosis.results import Finding
from gearwarden.models.events import Condition, Severity
from gearwarden.models.measure.features import Measurer
from gearwarden.models.state.operating import Situation
from gearwarden.models.vibration.rise import DANGER_DB, Rise

_LISTED = 5


class Wording:
    def __init__(self, measurer: Measurer) -> None:
        self._channels = [channel.name for channel in measurer.channels]
        self._columns = measurer.plan.column_names()
        machine = measurer.machine
        parts = [f"bearing {bearing.name}" for bearing in machine.bearings]
        parts += [f"gear pair {pair.name}" for pair in machine.gear_pairs]
        self._suspects = ", ".join(parts) if 0 < len(parts) <= 3 else "bearings, gears"

    def rise(
        self,
        severity: Severity,
        rise: Rise,
        limit_db: float,
        situation: Situation,
        finding: Finding | None,
        context: dict[str, Any],
    ) -> Condition:
        channel, where = self._channels[rise.channel], self._columns[rise.column]
        limit = DANGER_DB if severity == "danger" else limit_db
        # The score holds the overall level's support. A person is told the band's own excess, so
        # here the support moves the limit instead.
        excess = float(rise.excess[rise.channel, rise.column])
        limit -= rise.db - excess
        direction = "up" if rise.overall_db >= 0 else "down"
        message = (
            f"On {channel} the {where} is {excess:.1f} dB over its healthy range "
            f"(limit {limit:.1f} dB){at_speed(situation)}; the overall level is {direction} "
            f"{abs(rise.overall_db):.1f} dB."
        )
        if severity == "info" and finding:
            message = f"Early sign, with no need to act yet{at_speed(situation)}."
        if finding:
            message += f" {finding.message} {finding.advice}"
        else:
            if rise.reshaped:
                message += " Much of the spectrum has fallen away at the same time."
            message += (
                f" No single part stands out. Check {self._suspects}, lubrication and the "
                f"mounting of the machine and of sensor {channel}."
            )
        evidence = {
            "channel": channel,
            "where": where,
            "rise_db": round(excess, 1),
            "limit_db": round(limit, 1),
            "overall_db": round(rise.overall_db, 1),
            "rises": self._largest(rise),
            "fault": finding and finding.fault,
            "part": finding and finding.part,
        }
        return Condition(severity, message, evidence | context)

    def _largest(self, rise: Rise) -> list[dict[str, Any]]:
        order = np.argsort(-rise.excess, axis=None)[:_LISTED]
        places = (divmod(int(flat), len(self._columns)) for flat in order)
        return [
            {
                "channel": self._channels[channel],
                "where": self._columns[column],
                "db": round(float(rise.excess[channel, column]), 1),
            }
            for channel, column in places
            if rise.excess[channel, column] > 0
        ]


def at_speed(situation: Situation) -> str:
    speed = f" at {situation.rpm:.0f} rpm" if situation.rpm else ""
    return speed + (" in an unseen regime" if situation.state == "unseen" else "")


def unseen(situation: Situation) -> Condition:
    return Condition(
        "info",
        f"Training never saw this regime: {situation.unseen_because}. Only large rises raise an "
        "alarm here. If this is normal running, train again with recordings of it.",
        {"rpm": situation.rpm and round(situation.rpm, 1), "nearest_regime": situation.regime},
    )


def change(situation: Situation, features: list[str], context: dict[str, Any]) -> Condition:
    return Condition(
        "info",
        f"The signal has changed{at_speed(situation)}, most in {', '.join(features)}, but "
        "not as damage would change it. Run-in, temperature and load do this. No need to act.",
        {"features": features} | context,
    )


def speed_signal_lost(channel: str) -> Condition:
    return Condition(
        "warning",
        f"Sensor {channel} shows no speed while the machine vibrates as if running. Check the "
        "sensor, its gap and its cable.",
        {"fault": "flat_line", "channel": channel},
    )


def velocity(channel: str, mm_s: float, zone: str, limit: float, situation: Situation) -> Condition:
    return Condition(
        "danger" if zone == "D" else "warning",
        f"Velocity on {channel} is {mm_s:.1f} mm/s RMS{at_speed(situation)}, in ISO 20816-3 zone "
        f"{zone} (above {limit:g} mm/s). Check balance, alignment and the holding-down bolts.",
        {"channel": channel, "velocity_mm_s": round(mm_s, 2), "zone": zone, "limit": limit},
    )
