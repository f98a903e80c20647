"""Every threshold of the decision. Levels are in dB, where 6 is twice the amplitude."""

from msgspec import Struct


class Persistence(Struct, frozen=True):
    """How many steps of evidence raise an alarm, and how many calm ones clear it."""

    raise_after: float
    clear_after: float


class Policy(Struct, frozen=True, kw_only=True):
    # The limits of the score `rise`, whatever makes it up.
    warning_db: float = 6.0
    danger_db: float = 20.0
    clear_db: float = 4.0

    # How a rise is weighed where nothing explains it.
    overall_weight: float = 0.8  # an untrained load can double the overall level
    lone_band_weight: float = 1 / 3  # run-in and load move single bands by up to 15 dB
    # With any of these signs the band counts in full, and this much more or less.
    explained_db: float = 4.0
    reshaped_db: float = 2.0
    impacts_db: float = 0.5
    growing_db: float = 0.0
    held_db: float = 1.0  # at most, once the sign itself has gone; a repair leaves small changes
    impacts: float = 1.03  # times the healthy kurtosis
    running_in_db: float = 1.0  # so much quieter overall, impacts and a bearing's lines are run-in

    # Past `danger_db` without damage that spreads, only this much vibration is a risk: zone D of
    # most machines in ISO 20816-3.
    risky_mm_s: float = 7.1
    risky_impacts: float = 1.5  # times the healthy kurtosis, where no part can be named

    # How soon a rise is believed.
    least_steps: int = 3  # behind the median, so that a first knock is not believed
    ended_db: float = 6.0  # so far under the median, which lags, the knock behind it is over
    most_weight: float = 3.0  # steps that one step can count for

    # With no baseline, a named defect is a warning once it has lasted this long or grown by this.
    defect_seconds: float = 600.0
    defect_growth_db: float = 6.0
    defect_fading_db: float = 2.0

    # A fault may hide in another regime, so calm there says little, and in a lighter one nothing.
    other_regime_calm: float = 0.01
    lighter_db: float = 1.0
    change_db: float = 2.0  # the scorers notice far less, which is not worth a person's time
    # A stop that only the signal's weakness shows is reported after this many of the longest
    # stops seen, and after a day at least.
    long_stop_factor: float = 3.0
    long_stop_seconds: float = 86_400.0

    vibration: Persistence = Persistence(7, 10)
    telemetry: Persistence = Persistence(5, 20)
    scorer: Persistence = Persistence(5, 20)
    sensor: Persistence = Persistence(4, 10)
    unseen: Persistence = Persistence(20, 60)
    change: Persistence = Persistence(120, 120)


POLICY = Policy()
