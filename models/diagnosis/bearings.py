"""Names the damaged part of a rolling bearing from the rate of its impacts.

A sound bearing also shows its ball-pass rate, as a gentle swell of its noise. A defect strikes,
and so modulates deeply at several harmonics. Only that is named.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from gearwarden.models.arrays import Float32s
from gearwarden.models.diagnosis.envelopes import (
    POINTS_PER_BIN,
    EnvelopeSpectra,
    envelope_spectra,
)
from gearwarden.models.diagnosis.families import (
    COMB_HARMONICS,
    COMB_LINES,
    Family,
    deeper_stranger,
    erase,
    find_family,
    harmonics_of,
    shaft_comb,
    stands_out,
)
from gearwarden.models.diagnosis.results import BearingPart, Curve, Diagnosis, Finding
from gearwarden.models.diagnosis.tracked import Tracked
from gearwarden.models.machine.description import Bearing, Machine
from gearwarden.models.measure.speed import MAINS_HZ, NOMINAL_TOLERANCE

HARMONICS = 4
# How many harmonics to look at, and how many must stand out. An element spins so erratically
# that its higher ones smear.
LINES = {
    "outer_race": (HARMONICS, 3),
    "inner_race": (HARMONICS, 3),
    "rolling_element": (HARMONICS, 2),
    "cage": (COMB_HARMONICS, COMB_LINES),
}
LEAST_DEPTH = 0.14
GROWN_DB = 6.0
CAGE_PREFERENCE = 1.1
SIDEBAND_SHARE = 0.8
SLIP_TOLERANCE = 0.025  # slip and an uncertain contact angle
ODDS = 10.0  # by which one name must beat another
LOUDER = 1.5  # by which a bearing's own sensor must beat another's
MAINS_MULTIPLES = (2, 4, 6)  # magnetic forces and rectifiers
MOST_FINDINGS = 3

RACES = ("outer_race", "inner_race")
WORDS: dict[BearingPart, str] = {
    "outer_race": "outer race",
    "inner_race": "inner race",
    "rolling_element": "rolling element",
    "cage": "cage",
}
ADVICE = "Check the lubricant for debris and plan to replace the bearing."
CAGE_ADVICE = "A cage can fail without further warning: inspect the bearing soon."


def defect_rates(bearing: Bearing) -> dict[BearingPart, float]:
    """The impacts that each fault makes in one turn of the bearing's shaft."""
    orders = bearing.defect_orders()
    return dict(zip(WORDS, (orders.bpfo, orders.bpfi, 2 * orders.bsf, orders.ftf), strict=True))


@dataclass(frozen=True)
class _Suspect:
    bearing: Bearing
    fault: BearingPart
    shaft: float  # its order
    spectra: EnvelopeSpectra
    family: Family

    @property
    def key(self) -> str:
        return f"{self.fault}:{self.bearing.name}"

    @property
    def prefix(self) -> str:
        return f"{self.bearing.name}.{self.fault}"

    @property
    def input_order(self) -> float:
        return self.family.order * self.shaft

    @property
    def depth(self) -> float:
        """A damaged element strikes only while its axis lets the defect touch the races."""
        in_bursts = self.fault == "rolling_element" and self.shows_cage
        return self.family.depth * float(
            self.spectra.burstiness[self.family.row] if in_bursts else 1
        )

    @property
    def shows_cage(self) -> bool:
        """Whether the spectra are fine enough to part sidebands at the cage's spacing."""
        return len(harmonics_of(self.bearing.defect_orders().ftf, self.spectra)) > 0

    @property
    def offset(self) -> float:
        return self.family.order / defect_rates(self.bearing)[self.fault] - 1

    @property
    def bin_orders(self) -> float:
        """The resolution, in orders of the input shaft."""
        return POINTS_PER_BIN * self.spectra.step * self.shaft

    def claiming(self, other: "_Suspect") -> "_Suspect":
        """This part, as the cause of the other's lines."""
        family = self.family if self.family.significant else other.family
        row = other.family.row if self.spectra is other.spectra else self.family.row
        row = self.family.row if self.family.significant else row
        return replace(self, family=replace(family, order=other.input_order / self.shaft, row=row))

    @property
    def title(self) -> str:
        return f"{WORDS[self.fault]} of bearing {self.bearing.name}"


def examine_bearings(
    machine: Machine, stretches: list[Tracked], baseline: Mapping[str, float], diagnosis: Diagnosis
) -> None:
    if machine.bearings:
        _Examination(machine, stretches, baseline, diagnosis).run()


class _Examination:
    def __init__(
        self,
        machine: Machine,
        stretches: list[Tracked],
        baseline: Mapping[str, float],
        diagnosis: Diagnosis,
    ) -> None:
        self._machine, self._stretches, self._diagnosis = machine, stretches, diagnosis
        self._baseline = baseline
        self._shafts = machine.shaft_orders()
        self._names = [machine.channels[i].name for i in machine.indices("waveform")]
        self._hz = float(np.mean([stretch.rpm for stretch in stretches])) / 60
        self._measured = diagnosis.speed_from != "nominal"
        self._locked = all(stretch.locked for stretch in stretches)
        self._tolerance = SLIP_TOLERANCE if self._measured else NOMINAL_TOLERANCE
        tops: dict[float, float] = {}
        for bearing in machine.bearings:
            top = (HARMONICS + 0.3) * max(defect_rates(bearing).values())
            shaft = self._shafts[bearing.shaft]
            tops[shaft] = max(top, tops.get(shaft, 0))
        self._spectra = envelope_spectra(stretches, tops)

    def run(self) -> None:
        plotting = self._diagnosis.curves is not None
        untouched = {k: spectra.ratios.copy() for k, spectra in self._spectra.items() if plotting}
        self._erase_synchronous()
        suspects = self._suspects()
        self._record(suspects)
        if self._diagnosis.curves is not None:
            self._diagnosis.curves += self._curves(suspects, untouched)

        explained: list[_Suspect] = []
        for _ in range(MOST_FINDINGS):
            found = [s for s in suspects if s.family.significant and _is_news(s, explained)]
            deep = [
                suspect
                for suspect in found
                if suspect.depth >= self._least_depth(suspect) and not _outshone(suspect, found)
            ]
            if found and not deep and not explained:
                faint = max(found, key=lambda suspect: suspect.family.strength)
                self._diagnosis.unclear.append(
                    f"There are faint lines at the rate of the {faint.title}. Sound bearings "
                    "show such lines too: watch whether they grow."
                )
            if not deep:
                return
            best = max(deep, key=_rank)
            self._name(best, suspects)
            self._erase_explained(best)
            explained.append(best)
            suspects = self._suspects()

    def _least_depth(self, suspect: _Suspect) -> float:
        """Half will do for lines that sound bearings lack, or that this one lacked when sound."""
        healthy = self._baseline.get(f"{suspect.prefix}.strength_db", math.inf)
        grown = suspect.family.strength >= healthy + GROWN_DB
        foreign = suspect.fault == "rolling_element" and suspect.shows_cage
        return LEAST_DEPTH / 2 if grown or foreign else LEAST_DEPTH

    def _erase_synchronous(self) -> None:
        """Gears and loose parts strike in step with a shaft, which a bearing never does."""
        meshes = [self._machine.mesh_order(pair) for pair in self._machine.gear_pairs]
        doubt = None if self._locked else self._tolerance
        for own, spectra in self._spectra.items():
            orders = [mesh / own for mesh in meshes if self._measured]
            combs = (shaft_comb(spectra, shaft / own, doubt) for shaft in self._shafts.values())
            for order in orders + [comb for comb in combs if comb]:
                erase(spectra, harmonics_of(order, spectra), 5e-4 if self._locked else 1.5e-3)

    def _suspects(self) -> list[_Suspect]:
        suspects = []
        for bearing in self._machine.bearings:
            shaft = self._shafts[bearing.shaft]
            spectra = self._spectra[shaft]
            near = [i for i, name in enumerate(self._names) if name in bearing.channels]
            rows = np.flatnonzero(np.isin(spectra.channels, near or spectra.channels))
            for fault, rate in defect_rates(bearing).items():
                # An element's own spin is at half its rate of impacts.
                divisors = (3, 4) if fault == "rolling_element" else (2, 3, 4)
                if family := find_family(
                    spectra, rate, self._tolerance, *LINES[fault], rows, divisors
                ):
                    suspects.append(_Suspect(bearing, fault, shaft, spectra, family))
        return suspects

    def _record(self, suspects: list[_Suspect]) -> None:
        for suspect in suspects:
            self._diagnosis.strengths[suspect.key] = suspect.family.strength
            self._diagnosis.metrics[f"{suspect.prefix}.strength_db"] = suspect.family.strength
            self._diagnosis.metrics[f"{suspect.prefix}.depth"] = suspect.depth
        for bearing in self._machine.bearings:
            seen = {suspect.fault for suspect in suspects if suspect.bearing is bearing}
            if missing := [words for fault, words in WORDS.items() if fault not in seen]:
                self._diagnosis.limits.append(
                    f"Bearing {bearing.name}: the signal is too short, or its sample rate too "
                    f"low, to examine the {', '.join(missing)}."
                )

    def _name(self, best: _Suspect, suspects: list[_Suspect]) -> None:
        hz = best.input_order * self._hz
        seen = f"impacts at {hz:.4g} Hz"
        doubt = 0.002 * hz + best.bin_orders * self._hz / 8
        if any(abs(hz - k * mains) <= doubt for mains in MAINS_HZ for k in MAINS_MULTIPLES):
            self._diagnosis.unclear.append(
                f"There are {seen}, which fits the {best.title} but is also a multiple of the "
                "mains frequency. If they end the moment that power is cut, they are electrical."
            )
            return
        if shaft := self._in_step_with(best):
            self._diagnosis.unclear.append(
                f"There are {seen}, which fits the {best.title}. But they keep step with shaft "
                f"{shaft}, as those of vanes or a coupling do, while a bearing slips."
            )
            return
        if order := deeper_stranger(best.spectra, best.family):
            self._diagnosis.unclear.append(
                f"There are impacts at {order * best.shaft * self._hz:.4g} Hz, which is the rate "
                "of no part in the machine file. Check that every bearing is in it, and the speed."
            )
            return
        fits = self._explanations(best, suspects)
        if len({suspect.fault for suspect in fits}) > 1:
            self._diagnosis.unclear.append(
                f"There are {seen}, as from a damaged bearing. They fit the "
                + " and the ".join(suspect.title for suspect in fits)
                + " alike. A longer recording or a measured speed may tell which."
            )
            return
        best = max(fits, key=lambda suspect: suspect.family.strength)
        part = " or ".join(suspect.bearing.name for suspect in fits)
        family, channel = best.family, self._names[best.spectra.channels[best.family.row]]
        low, high = best.spectra.bands[family.row] * self._hz
        message = (
            f"Damage to {'a' if best.fault == 'rolling_element' else 'the'} {WORDS[best.fault]} "
            f"of bearing {part}: {seen} ({family.order:.3f} per turn, {best.offset:+.1%} from "
            f"the geometry), {family.lines} harmonics, {family.strength:.0f} dB above the noise, "
            f"on channel {channel} at {low:.0f}-{high:.0f} Hz."
        )
        advice = CAGE_ADVICE if best.fault == "cage" else ADVICE
        self._diagnosis.findings.append(
            Finding(best.fault, part, channel, family.strength, message, advice, best.key)
        )

    def _in_step_with(self, suspect: _Suspect) -> str | None:
        if not self._measured:
            return None
        for name, shaft in self._shafts.items():
            multiple = round(suspect.input_order / shaft)
            doubt = (
                3e-4 if self._locked else 2.5e-3
            ) * suspect.input_order + suspect.bin_orders / 16
            # Some high harmonic of a slow shaft lies near any rate.
            plausible = shaft == suspect.shaft or multiple <= HARMONICS
            if plausible and abs(suspect.input_order - multiple * shaft) <= doubt:
                return name
        return None

    def _explanations(self, best: _Suspect, suspects: list[_Suspect]) -> list[_Suspect]:
        """The suspects that claim the same lines, less those that other evidence rules out."""
        # A rival need not have passed by itself, unless it has its own sensor to show the lines.
        fits = [
            suspect.claiming(best)
            for suspect in suspects
            if suspect.family.significant or suspect.bearing.channels in ((), best.bearing.channels)
        ]
        # Offsets from the geometry are taken as normal, with the tolerance as 2.5 deviations.
        misfits = [(2.5 * suspect.offset / self._tolerance) ** 2 / 2 for suspect in fits]
        likely = min(misfits) + np.log(ODDS)
        fits = [suspect for suspect, misfit in zip(fits, misfits, strict=True) if misfit <= likely]
        if len({suspect.fault for suspect in fits}) > 1:
            fits = [suspect for suspect in fits if _has_sidebands(suspect)] or fits
        if len(fits) > 1 and all(suspect.bearing.channels for suspect in fits):
            levels = [self._loudness(suspect, best) for suspect in fits]
            fits = [
                s for s, level in zip(fits, levels, strict=True) if level * LOUDER >= max(levels)
            ]
        return fits

    def _loudness(self, suspect: _Suspect, best: _Suspect) -> float:
        """The size of the impacts at the suspect's sensor, in the band where they are clearest."""
        stretch = self._stretches[-1]
        low, high = np.rint(best.spectra.bands[best.family.row] * stretch.turns).astype(int)
        band = stretch.amplitudes[suspect.spectra.channels[suspect.family.row], low:high]
        return float(np.median(band) * np.sqrt(suspect.depth))

    def _erase_explained(self, best: _Suspect) -> None:
        spacings = np.array([1, best.bearing.defect_orders().ftf]) * best.shaft
        sidebands = np.outer(np.arange(-4, 5), spacings).ravel() * (best.fault != "cage")
        # Each spin of an element strikes two different races, which adds the half harmonics.
        order = best.input_order / (2 if best.fault == "rolling_element" else 1)
        for own, spectra in self._spectra.items():
            centres = np.r_[0, harmonics_of(order / own, spectra)]
            erase(spectra, np.unique(centres[:, None] + sidebands / own), 2e-3)

    def _curves(self, suspects: list[_Suspect], ratios: dict[float, Float32s]) -> list[Curve]:
        curves = []
        for bearing in self._machine.bearings:
            if not (own := [suspect for suspect in suspects if suspect.bearing is bearing]):
                continue
            best = max(own, key=lambda s: (s.family.significant, s.family.strength))
            row, hz = best.family.row, best.shaft * self._hz
            low, high = best.spectra.bands[row] * self._hz
            curves.append(
                Curve(
                    f"Envelope spectrum for bearing {bearing.name}: "
                    f"{self._names[best.spectra.channels[row]]}, {low:.0f}-{high:.0f} Hz",
                    "Hz",
                    "dB above the noise",
                    best.spectra.step * hz,
                    (10 * np.log10(ratios[best.shaft][row].clip(0.3))).tolist(),
                    {
                        WORDS[fault]: [k * rate * hz for k in range(1, HARMONICS + 1)]
                        for fault, rate in defect_rates(bearing).items()
                    },
                )
            )
        return curves


def _rank(suspect: _Suspect) -> float:
    """A line is deeper than its sidebands. A cage's many harmonics hold other families, though."""
    depth = math.sqrt(suspect.family.depth * suspect.family.first_depth)
    return depth * (CAGE_PREFERENCE if suspect.fault == "cage" else 1.0)


def _outshone(suspect: _Suspect, found: list[_Suspect]) -> bool:
    """A family much lower than another in the same spectra may be only its sidebands."""
    rivals = [other.family.strength for other in found if other.shaft == suspect.shaft]
    return suspect.fault not in RACES and (suspect.family.strength < SIDEBAND_SHARE * max(rivals))


def _is_news(suspect: _Suspect, explained: list[_Suspect]) -> bool:
    """What a strong family leaves behind must not pass for a second fault."""
    return all(
        suspect.family.depth >= max(earlier.family.depth / 2, LEAST_DEPTH)
        and not _is_multiple(suspect.input_order, earlier.input_order / 2)
        # Any damage modulates at the cage's rate, and sidebands at that spacing lie everywhere.
        and (
            suspect.shaft != earlier.shaft
            or (suspect.fault in RACES and suspect.key != earlier.key)
        )
        for earlier in explained
    )


def _is_multiple(order: float, base: float) -> bool:
    multiple = round(order / base)
    return multiple <= 2 * COMB_HARMONICS and abs(order - multiple * base) <= 0.02 * order


def _has_sidebands(suspect: _Suspect) -> bool:
    """A moving defect passes through the load zone, with the shaft or with the cage."""
    spacings = {"inner_race": 1.0, "rolling_element": suspect.bearing.defect_orders().ftf}
    spacing = spacings.get(suspect.fault, 0.0)
    if not len(harmonics_of(spacing, suspect.spectra)):
        return False
    orders = suspect.family.order + spacing * np.array([-1.0, 1.0])
    return stands_out(suspect.spectra, suspect.family.row, orders)
