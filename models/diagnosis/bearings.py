"""Names the damaged part of a rolling bearing from the rate of its impacts.

A sound bearing also shows its ball-pass rate, as a gentle swell of its noise. A defect strikes,
and so modulates deeply at several harmonics. Only that is named. The deepest family is explained
first, with its sidebands, and only then what is left.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.combs import find_peaks
from gearwarden.models.diagnosis import bearing_words as words
from gearwarden.models.diagnosis.bursts import ROUGH, find_bursts, roughness
from gearwarden.models.diagnosis.defect_levels import measure_levels
from gearwarden.models.diagnosis.defects import RACES, Defect, defects_of
from gearwarden.models.diagnosis.envelopes import EnvelopeSpectra, envelope_spectra
from gearwarden.models.diagnosis.examination import vibration_rows
from gearwarden.models.diagnosis.families import (
    COMB_HARMONICS,
    HARMONICS,
    SAME_LINE_BINS,
    Family,
    erase_harmonics,
    find_families,
    strength_near,
)
from gearwarden.models.diagnosis.impacts import LOCKED_DOUBT, STEADY_DOUBT, OtherSources, Source
from gearwarden.models.diagnosis.results import Diagnosis, Fault, Finding, strength_key
from gearwarden.models.diagnosis.suspects import (
    LEAST_DEPTH,
    Suspect,
    flanks,
    is_in_comb,
    is_kin,
    is_news,
    is_spin,
    twins,
)
from gearwarden.models.diagnosis.tracked import Tracked, mean_hz
from gearwarden.models.machine.elements.bearing import SLIP_TOLERANCE
from gearwarden.models.machine.lines import INPUT_SHAFT
from gearwarden.models.machine.machine import Machine
from gearwarden.models.measure.speed import NOMINAL_TOLERANCE

UNLISTED_DEPTH = 0.2  # with no geometry to vouch for the rate
# Deep damage may skid, and a thrust load changes the contact angle.
GROSS_DEPTH, GROSS_TOLERANCE = 0.3, 0.04
GROWN_DB = 6.0
# The races of nearly all bearings strike within these orders of their shaft.
SLOWEST_RACE, FASTEST_RACE = 2.2, 13.0
ODDS = 10.0  # by which one name must beat another
LOUDER = 1.5  # by which a bearing's own sensor must beat another's
PLAIN = 4.5  # times its floor: a shaft line that no noise makes, though it cannot confirm a speed
MOST_FINDINGS = 3
UNLISTED = "unknown"  # the part, where the machine file has no bearing that fits
UNLISTED_KEY = strength_key("bearing", UNLISTED)


def bearing_keys(machine: Machine) -> list[str]:
    """The entries of `Diagnosis.strengths` that this examiner fills."""
    return [UNLISTED_KEY, *(defect.key for defect in defects_of(machine, {}))]


def examine_bearings(
    machine: Machine,
    stretches: list[Tracked],
    slips: Mapping[str, float],
    baseline: Mapping[str, float],
    diagnosis: Diagnosis,
) -> None:
    """`slips` holds those of the belts that have been measured."""
    if vibration_rows(machine):
        _Examination(machine, stretches, slips, baseline, diagnosis).run()


class _Examination:
    def __init__(
        self,
        machine: Machine,
        stretches: list[Tracked],
        slips: Mapping[str, float],
        baseline: Mapping[str, float],
        diagnosis: Diagnosis,
    ) -> None:
        self._machine, self._baseline, self._diagnosis = machine, baseline, diagnosis
        self._longest = max(stretches, key=lambda stretch: stretch.turns)
        self._names = [machine.channels[i].name for i in machine.indices("waveform")]
        self._hz = mean_hz(stretches)
        self._confirmed = diagnosis.rpm is not None
        self._doubt = LOCKED_DOUBT if all(s.locked for s in stretches) else STEADY_DOUBT
        self._shafts = machine.shafts(slips)
        doubt = self._doubt if self._confirmed else None
        self._others = OtherSources(machine, machine.lines(slips), stretches, doubt)
        self._defects = defects_of(machine, slips)
        # Those whose rates are not all known.
        self._vague = [
            bearing
            for bearing in machine.bearings
            if not bearing.defect_rates().keys() >= set(RACES)
        ]
        tops = {} if machine.bearings else {1.0: 3.1 * FASTEST_RACE}
        for bearing in machine.bearings:
            top = (HARMONICS + 0.3) * max(bearing.defect_rates().values(), default=0)
            top = max(top, 3.1 * FASTEST_RACE * (bearing in self._vague))
            shaft = self._shafts[bearing.shaft].order
            tops[shaft] = max(top, tops.get(shaft, 0))
        self._spectra = envelope_spectra(stretches, vibration_rows(machine), tops)

    def run(self) -> None:
        suspects = self._suspects()
        named = self._explain(suspects)
        if self._diagnosis.curves is not None:
            self._plot(named)
        # Any train of impacts makes the envelope rough, whatever its source.
        struck = named or any(suspect.family.depth >= UNLISTED_DEPTH for suspect in suspects[:1])
        rough = [] if struck else self._examine_bursts()
        self._record_strengths(suspects)
        for suspect in named:
            self._name(suspect)
        for finding in rough:
            self._add(finding)
        channels = {row: self._names[row] for row in vibration_rows(self._machine)}
        placed = [d for d in self._defects if self._confirmed and self._is_sure(d)]
        measure_levels(self._longest, channels, placed, self._diagnosis)

    def _suspects(self) -> list[Suspect]:
        """Every family that a bearing could make, deepest first."""
        families = []
        for spectra in self._spectra.values():
            own = [d for d in self._defects if d.shaft.order == spectra.shaft]
            slowest = min((0.95 * d.rate for d in own if d.fault != "cage"), default=math.inf)
            families += find_families(
                spectra, min(slowest, SLOWEST_RACE if self._confirmed else 1), math.inf
            )
            for rate in {defect.rate for defect in own if defect.fault == "cage"}:
                families += find_families(spectra, 0.94 * rate, 1.06 * rate, COMB_HARMONICS)
        families.sort(key=lambda family: -family.depth)
        return [Suspect(family, self._fitting(family)) for family in families]

    def _fitting(self, family: Family) -> list[Defect]:
        if self._machine.rpm_range and not self._confirmed:
            return []  # at some speed in the range, any rate would fit
        tolerance = GROSS_TOLERANCE if family.depth >= GROSS_DEPTH else SLIP_TOLERANCE
        tolerance = tolerance if self._confirmed else NOMINAL_TOLERANCE
        reach = tolerance + family.bin_orders / 10 / family.order
        fits = [
            defect
            for defect in self._defects
            if abs(defect.offset(family.order)) <= reach
            and family.lines >= defect.fewest_lines
            and self._rows(defect, family.spectra)[family.rows].any()
            and not any(family.is_part_of_comb(every) for every in defect.divisors)
        ]
        # Offsets from the geometry are taken as normal, with the tolerance as 2.5 deviations.
        misfits = {d: (2.5 * d.offset(family.order) / tolerance) ** 2 / 2 for d in fits}
        likely = min(misfits.values(), default=0) + math.log(ODDS)
        return sorted((d for d in fits if misfits[d] <= likely), key=misfits.__getitem__)

    def _rows(self, defect: Defect, spectra: EnvelopeSpectra) -> NDArray[np.bool]:
        """Those of the channels that watch the defect's bearing."""
        near = np.array([name in defect.bearing.channels for name in self._names])
        return np.asarray((near | ~near.any())[spectra.channels])

    def _explain(self, suspects: list[Suspect]) -> list[Suspect]:
        """The families that are damage, and not a consequence of something deeper."""
        named: list[Suspect] = []
        strangers: list[Suspect] = []
        for rank, suspect in enumerate(suspects):
            family, fits = suspect.family, suspect.fits
            if family.depth < LEAST_DEPTH / 2 or len(named) == MOST_FINDINGS:
                break
            if any(flanks(family, deeper, [1]) for deeper in strangers):
                continue
            if is_spin(suspect, suspects) or not all(
                is_news(suspect, earlier) for earlier in named
            ):
                continue
            deep = family.depth >= self._least_depth(suspect, suspects[0].family.depth)
            if deep and any(is_in_comb(family, deeper.family) for deeper in suspects[:rank]):
                continue
            source = self._others.of(family, fits)
            if deep and not source and self._others.is_whine(family):
                source = Source("inverter")
            if source:
                if source.kind == "comb":
                    continue
                # A bearing with eight balls can slip into step with its shaft.
                doubtful = fits or (source.order == 1 and self._may_be_unlisted(suspect, suspects))
                if deep and doubtful and source.kind != "inverter" and not (named or strangers):
                    hz = family.order * self._hz
                    self._diagnosis.unclear.append(words.other_source(fits, hz, source))
                strangers.append(suspect)
            elif deep and (fits or self._may_be_unlisted(suspect, suspects)):
                named.append(self._with_rivals(suspect, suspects))
        return named

    def _least_depth(self, suspect: Suspect, deepest: float) -> float:
        """Half will do for lines that it lacked when sound, unless other impacts lifted them."""
        if not suspect.fits:
            return UNLISTED_DEPTH if self._confirmed else GROSS_DEPTH
        healthy = self._baseline.get(suspect.fits[0].metric("strength_db"), math.inf)
        grown = suspect.family.strength >= healthy + GROWN_DB and deepest < UNLISTED_DEPTH
        return LEAST_DEPTH / (2 if grown else 1)

    def _may_be_unlisted(self, suspect: Suspect, suspects: list[Suspect]) -> bool:
        family, machine = suspect.family, self._machine
        slowest = SLOWEST_RACE * family.spectra.shaft
        if not self._confirmed:
            if machine.gear_pairs or machine.planetaries or machine.reciprocating:
                return False  # only the speed could tell it from a tooth or a valve
            if machine.rpm_range:
                slowest = 1.1 * machine.rpm_range[1] / 60 / self._hz
        return (
            family.lines >= 3
            and family.order >= slowest
            and not any(family.is_part_of_comb(every) for every in (2, 3, 4))
            and not any(other.fits for other in twins(suspect, suspects))
            and not any(is_kin(family, other) for other in suspects)
        )

    def _with_rivals(self, suspect: Suspect, suspects: list[Suspect]) -> Suspect:
        """The defects that claim these lines, less those that other evidence rules out."""
        family, fits = suspect.family, suspect.fits
        for other in suspects if fits else ():
            if abs(other.family.order - family.order) <= SAME_LINE_BINS * family.bin_orders:
                fits = list(dict.fromkeys([*fits, *other.fits]))
        signs = [defect.shows_in(family) for defect in fits]
        best = True if True in signs else None if None in signs else False
        fits = [defect for defect, sign in zip(fits, signs, strict=True) if sign is best]
        if len(fits) > 1 and all(defect.bearing.channels for defect in fits):
            levels = [self._loudness(defect, family) for defect in fits]
            least = max(levels) / LOUDER
            fits = [defect for defect, level in zip(fits, levels, strict=True) if level >= least]
        rivals = [d for other in twins(suspect, suspects) for d in other.fits if d.fault in RACES]
        return Suspect(family, list(dict.fromkeys([*fits, *rivals])))

    def _loudness(self, defect: Defect, family: Family) -> float:
        """The level at the bearing's sensors, in the band where the impacts are deepest."""
        stretch = self._longest
        low, high = np.rint(family.spectra.bands[family.row] * stretch.turns).astype(int)
        channels = np.unique(family.spectra.channels[self._rows(defect, family.spectra)])
        return float(np.median(stretch.amplitudes[channels, low:high], axis=1).max())

    def _examine_bursts(self) -> list[Finding]:
        humps, swells = [], []
        for defect in self._defects:
            spectra = self._spectra[defect.shaft.order]
            if defect.fault != "rolling_element":
                continue
            rough = roughness(spectra, self._rows(defect, spectra))
            if rough.factor < ROUGH:
                continue
            cage = defect.bearing.defect_rates().get("cage")
            bursts = find_bursts(self._longest, spectra, rough.rows, defect.rate, cage)
            if bursts.hump and not self._others.lists(bursts.order * defect.shaft.order):
                humps.append((defect, rough))
            elif bursts.swell and not self._others.lists((cage or 0) * defect.shaft.order):
                swells.append((defect, rough))
        if not (found := humps or swells):
            return []
        defect, rough = max(found, key=lambda pair: pair[1].factor)
        fault: Fault = "rolling_element" if humps and self._is_sure(defect) else "bearing"
        part = " or ".join(one.bearing.name for one, _ in found)
        channel = self._names[self._spectra[defect.shaft.order].channels[rough.rows[0]]]
        strength = 10 * math.log10(rough.factor)
        seen = words.bursts(defect.order * self._hz if humps else None, strength, channel)
        message, advice = words.damage(fault, part), words.advice(fault)
        return [Finding(fault, part, channel, strength, message, advice, defect.key, seen)]

    def _is_sure(self, defect: Defect) -> bool:
        """Whether the speed of its shaft is known."""
        return self._diagnosis.rpm is not None and not defect.shaft.below

    def _record_strengths(self, suspects: list[Suspect]) -> None:
        """Of every defect, named or not, less the lines of what strikes in step with a shaft."""
        strengths, metrics = self._diagnosis.strengths, self._diagnosis.metrics
        in_step = set()
        for suspect in suspects:
            family = suspect.family
            source = None if suspect.fits else self._others.of(family, [])
            if not (suspect.fits or source):
                strengths[UNLISTED_KEY] = max(strengths[UNLISTED_KEY], family.strength)
            elif source and source.order:
                in_step.add(source.order)
        for spectra in self._spectra.values():
            erase_harmonics(spectra, in_step, self._doubt)
        missing: dict[str, list[Defect]] = {}
        tolerance = SLIP_TOLERANCE if self._confirmed else NOMINAL_TOLERANCE
        for defect in self._defects:
            spectra = self._spectra[defect.shaft.order]
            rows, wider = self._rows(defect, spectra), tolerance + defect.shaft.below
            if not (found := strength_near(spectra, defect.rate, wider, defect.harmonics, rows)):
                missing.setdefault(defect.bearing.name, []).append(defect)
                continue
            own = [suspect.family for suspect in suspects if defect in suspect.fits]
            strength = max([found[0], *(family.strength for family in own)])
            strengths[defect.key] = metrics[defect.metric("strength_db")] = strength
            metrics[defect.metric("depth")] = own[0].depth if own else 0.0
        self._diagnosis.limits += map(words.not_examined, missing.values())

    def _name(self, suspect: Suspect) -> None:
        family, fits = suspect.family, suspect.fits
        order = family.order
        if fits and not self._confirmed and (share := self._corroborated(suspect)):
            order /= share
            self._diagnosis.rpm, self._diagnosis.speed_from = 60 * self._hz * share, "spectrum"
        fault: Fault = "bearing"
        if len({defect.fault for defect in fits}) == 1 and self._is_sure(fits[0]):
            fault = fits[0].fault
        # With the speed in doubt, any rate may be that of a listed bearing.
        unplaced = self._vague if self._confirmed else self._machine.bearings
        bearings = [defect.bearing for defect in fits] or unplaced
        part = " or ".join(dict.fromkeys(bearing.name for bearing in bearings)) or UNLISTED
        key, channel = fits[0].key if fits else UNLISTED_KEY, self._names[family.channel]
        seen = words.impacts(family, self._hz, channel)
        if fault == "bearing":
            seen += " " + words.why_unplaced(fits, self._confirmed, part == UNLISTED)
        else:
            seen += " " + words.fit(fits[0], order)
        strength = max(family.strength, self._diagnosis.strengths[key])
        message = words.damage(fault, None if part == UNLISTED else part)
        self._add(Finding(fault, part, channel, strength, message, words.advice(fault), key, seen))

    def _add(self, finding: Finding) -> None:
        strengths = self._diagnosis.strengths
        strengths[finding.key] = max(strengths[finding.key], finding.strength)
        self._diagnosis.findings.append(finding)

    def _corroborated(self, suspect: Suspect) -> float | None:
        """The speed as a share of the stated one, if a faint shaft line and the impacts agree.

        Neither would do alone. Together with the stated speed they are three witnesses.
        """
        stretch, family = self._longest, suspect.family
        if not self._machine.rpm or stretch.turns < 1 / NOMINAL_TOLERANCE:
            return None
        places, heights = find_peaks(stretch.ratios[:, : round(2 * stretch.turns)].copy())
        heights *= np.abs(places / stretch.turns - 1) <= NOMINAL_TOLERANCE
        if heights.max(initial=0) < PLAIN or any(d.fault not in RACES for d in suspect.fits):
            return None
        share = float(places[heights.argmax()] / stretch.turns)
        order = family.order / share
        in_step = abs(order - round(order)) <= 2 * STEADY_DOUBT * order
        fitting = all(abs(defect.offset(order)) <= SLIP_TOLERANCE for defect in suspect.fits)
        return share if fitting and not in_step else None

    def _plot(self, named: list[Suspect]) -> None:
        assert self._diagnosis.curves is not None
        for bearing in self._machine.bearings or [None]:
            own = [defect for defect in self._defects if defect.bearing is bearing]
            spectra = self._spectra[self._shafts[bearing.shaft if bearing else INPUT_SHAFT].order]
            rows = [s.family.row for s in named if s.family.spectra is spectra]
            row = rows[0] if rows else int(np.log(spectra.ratios.clip(3)).sum(axis=1).argmax())
            name = self._names[spectra.channels[row]]
            self._diagnosis.curves.append(words.curve(bearing, own, spectra, row, name, self._hz))
