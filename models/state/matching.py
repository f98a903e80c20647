"""Which trained regime a step is nearest to, and at what multiple of that regime's speed."""

from msgspec import Struct

from gearwarden.kernels.levels import regime_fits
from gearwarden.models.arrays import Float32s
from gearwarden.models.measure.bands import BandPlan
from gearwarden.models.measure.features import KURTOSIS
from gearwarden.models.measure.steps import Step
from gearwarden.models.measure.tones import KnownTones, ToneScale, compare_tones
from gearwarden.models.vibration.baseline import Baseline, Regime

_EXCESS_WEIGHT = 0.1
_FIT_DB = 2.0  # over a ceiling
_FIT_MISFIT_DB = 3.0
_FAR = 1.4  # as a ratio of speeds; the noise floor would show so large a change
_SAME_FLOOR_DB = 1.0  # of misfit
_STOP_DB = 6.0  # over a trained stop's ceiling
_IMPACTS = 1.2  # times the healthy kurtosis
_TONE_CHECK_STEPS = 48


class Match(Struct, frozen=True):
    regime: int
    fits: bool  # the levels are that regime's
    # Its speed over that regime's: exactly 1 if it is the same, and None where nothing shows it.
    ratio: float | None = 1.0
    covered: bool = True  # a sensed speed and load lie in that regime's ranges
    like_a_stop: bool = False
    tones_gone: bool = False  # the regime has tones, and they are not there at any speed
    wrong_speed: bool = False  # the one read from the signal is far from what the levels say
    by_levels: int = 0  # the nearest regime if the speed is left aside
    impacts: bool = False
    excess_db: float = 0.0  # of the band that stands highest over that regime's ceiling


class Matcher:
    def __init__(self, baseline: Baseline, plan: BandPlan) -> None:
        self._baseline, self._bands = baseline, plan.even.stop
        self._scale = ToneScale(plan.bins)
        self._tones = [KnownTones(profile) for profile in baseline.tones]
        self._kurtosis = baseline.impacts_from()
        self._running = baseline.running()
        self._standing = [i for i, regime in enumerate(baseline.regimes) if regime.stopped]
        self._tone_picture: tuple[int, float, float] = (-1, 0.0, 0.0)
        self._tone_verdict: tuple[list[int], float | None] = (self._running, None)
        self._tone_age = 0
        self._profiled: tuple[Step, Float32s] | None = None

    def match(self, step: Step, rpm: float | None) -> Match:
        """`rpm` is the sensed or confirmed speed, if the machine turns."""
        baseline, regimes = self._baseline, self._baseline.regimes
        misfit, excess = regime_fits(
            step.levels, step.alive, self._bands, baseline.typical, baseline.ceiling
        ).T.tolist()

        def best(candidates: list[int]) -> int:
            # A band far over a regime's ceiling is also a sign that the regime is the wrong one.
            return min(candidates, key=lambda i: misfit[i] + _EXCESS_WEIGHT * max(excess[i], 0.0))

        like_a_stop = any(
            misfit[i] < min(misfit[k] for k in self._running)
            and (step.levels[:, 0] - baseline.ceiling[i, :, 0])[step.alive].max() < _STOP_DB
            for i in self._standing
        )

        def fits(index: int) -> bool:
            return bool(excess[index] <= _FIT_DB and misfit[index] <= _FIT_MISFIT_DB)

        distances = {i: _distance(regimes[i], rpm, step.last.load) for i in self._running}
        covering = [i for i, distance in distances.items() if not any(distance)]
        if covering and fits(index := best(covering)):
            return Match(index, True, like_a_stop=like_a_stop)
        # A speed read from the signal may be a neighbour's. A spectrum that fits well is not.
        sensed = step.last.rpm_is_sensed or step.last.load is not None
        index = by_levels = best(self._running)
        if not sensed and misfit[index] <= _FIT_MISFIT_DB:
            usual, close = regimes[index].rpm, misfit[index] <= _FIT_MISFIT_DB / 2
            far = bool(rpm and usual and not 1 / _FAR < rpm / usual < _FAR)
            # Some tones never move, so a louder floor bears out a faster speed despite them.
            belied = far and (misfit[index] <= _SAME_FLOOR_DB or (rpm or 0) < (usual or 0))
            if (close and excess[index] <= 0) or (belied and self.has_own_tones(step, index)):
                return Match(index, fits(index), like_a_stop=like_a_stop, wrong_speed=far)

        ratio: float | None
        timed = {i: distances[i] for i in self._running if regimes[i].rpm}
        if rpm and timed and (regimes[index].rpm or min(timed.values())[0] == 0 or sensed):
            nearest = min(timed.values())
            index = best([i for i, distance in timed.items() if distance == nearest])
            ratio, covered = (
                rpm / (regimes[index].rpm or rpm) if nearest[0] else 1.0,
                not any(nearest),
            )
        else:
            nearest = min(distances.values())
            candidates = [i for i, distance in distances.items() if distance[1] == nearest[1]]
            picture = index, excess[index], misfit[index]
            matches, ratio = self._compare_tones(step, candidates, picture)
            if ratio == 1:  # hum and whine are in place at every speed, so the levels must agree
                least = misfit[best(candidates)]
                matches = [i for i in matches if misfit[i] < least + 1] or candidates
            index, covered = best(matches), not nearest[1]
        kurtosis = step.last.indicators[:, KURTOSIS] / self._kurtosis[index]
        return Match(
            index,
            False,
            ratio,
            covered=covered,
            like_a_stop=like_a_stop,
            tones_gone=not ratio and self._tones[index].any,
            impacts=any((kurtosis > _IMPACTS)[step.alive].tolist()),
            by_levels=by_levels,
            excess_db=excess[index],
        )

    def has_own_tones(self, step: Step, regime: int) -> bool:
        """Whether the regime's tones are in their places, however faintly."""
        tones = self._tones[regime]
        return tones.any and tones.are_in_place(self._profile(step))

    def _profile(self, step: Step) -> Float32s:
        """It is costly, and one step may ask for it several times."""
        if self._profiled is None or self._profiled[0] is not step:
            self._profiled = step, self._scale.profile(step.psd[step.alive])
        return self._profiled[1]

    def _compare_tones(
        self, step: Step, candidates: list[int], picture: tuple[int, float, float]
    ) -> tuple[list[int], float | None]:
        """This is costly, so it is repeated only when the regime, excess or misfit changes."""
        self._tone_age += 1
        changed = any(
            abs(now - then) > enough
            for now, then, enough in zip(picture, self._tone_picture, (0, 3, 1.5), strict=True)
        )
        if changed or step.after_gap or self._tone_age >= _TONE_CHECK_STEPS:
            known = [self._tones[i] for i in candidates]
            matches, ratio = compare_tones(known, self._profile(step))
            # A speed that has just changed is likely to be changing still.
            steady = abs((ratio or 0) - (self._tone_verdict[1] or 0)) < 0.001
            self._tone_verdict = [candidates[i] for i in matches], ratio
            self._tone_picture, self._tone_age = picture, 0 if steady else _TONE_CHECK_STEPS
        return self._tone_verdict


def _distance(regime: Regime, rpm: float | None, load: float | None) -> tuple[float, float]:
    """How far outside the regime the speed and the load lie; zero for what is not known."""
    return _outside(rpm, regime.speeds()), _outside(load, regime.load_range)


def _outside(value: float | None, span: tuple[float, float] | None) -> float:
    if value is None or span is None:
        return 0.0
    return max(span[0] - value, value - span[1], 0.0)
