"""A machine's trends beside those of its twins."""

from collections.abc import Mapping

from msgspec.structs import replace

from gearwarden.models.machine.compare import machine_difference
from gearwarden.models.machine.description import Machine
from gearwarden.tools.charts.chart import TrendChart
from gearwarden.tools.charts.quantities import RMS, Trended, trended_values
from gearwarden.tools.charts.thinning import HEALTH, Quantity
from gearwarden.tools.charts.trend import Timeline

MOST_TWINS = 7
MOST_CHARTS = 24


def are_twins(one: Machine, other: Machine) -> bool:
    """The same sensors, speed and gearing, and the same number of each kind of driven part."""
    builds = (
        (len(m.gear_pairs), len(m.belts), len(m.planetaries), m.reciprocating) for m in (one, other)
    )
    return len(set(builds)) == 1 and machine_difference(one, other) is None


def compared_values(machine: Machine) -> dict[Quantity, Trended]:
    """The levels and lines, the most telling first."""
    values = trended_values(machine).items()
    levels = [(key, one) for key, one in values if one.overall or one.unit.endswith(RMS)]
    return {Quantity("value", key): one for key, one in levels[:MOST_CHARTS]}


def twin_charts(machine: Machine, timelines: Mapping[str, Timeline]) -> list[TrendChart]:
    """The first of `timelines` is the machine's own. Each machine has one colour throughout."""
    own = next(iter(timelines.values()))
    charts = []
    for quantity, value in {HEALTH: None, **compared_values(machine)}.items():
        if quantity not in own.trends.quantities:
            continue
        series = [
            timeline.measurement(name, quantity, overall=False)
            if value
            else timeline.judgement(name, quantity, low_is_bad=True)
            for name, timeline in timelines.items()
        ]
        for track, one in enumerate(series):
            one.track = track
        if value:
            chart = own.chart(value.name, value.unit, series)
            chart = replace(chart, limits=list(value.limits), from_zero=value.unit.endswith(RMS))
        else:
            chart = replace(own.chart("Health", "", series), span=(-3, 106), worst="lowest")
        charts.append(replace(chart, tracks=[timeline.track for timeline in timelines.values()]))
    return charts
