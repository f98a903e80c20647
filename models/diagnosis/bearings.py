"""Names the damaged part of a rolling bearing from the rate of its impacts.

A sound bearing also shows its ball-pass rate, as a gentle swell of its noise. A defect strikes,
and so modulates deeply at several harmonics. Only that is named.
"""

from dataclasses import dataclass

import numpy as np

from gearwarden.models.diagnosis.envelopes import (
    POINTS_PER_BIN,
    EnvelopeSpectra,
    envelope_spectra,
)
from gearwarden.models.diagnosis.families import (
    Family,
    erase,
    find_family,
    harmonics_of,
    stands_out,
)
from gearwarden.models.diagnosis.results import Curve, Diagnosis, Finding
from gearwarden.models.diagnosis.tracking import Tracked
from gearwarden.models.machine import Bearing, Machine
from gearwarden.models.speed import NOMINAL_TOLERANCE

HARMONICS, FEWEST_LINES = 4, 3
# What strikes once a turn of a shaft or cage is brief against its period, and has many harmonics.
COMB_HARMONICS, COMB_LINES = 8, 6
LEAST_DEPTH = 0.085
SLIP_TOLERANCE = 0.025  # slip and an uncertain contact angle
LOCKED_TOLERANCE = 0.002
ODDS = 10.0  # by which one name must beat another
LOUDER = 1.5  # by which a bearing's own sensor must beat another's
MAINS_HZ = (100, 120, 200, 240, 300, 360)  # magnetic forces and rectifiers
MOST_FINDINGS = 3

WORDS = {
    "outer_race": "outer race",
    "inner_race": "inner race",
    "rolling_element": "rolling element",
    "cage": "cage",
}
ADVICE = "Check the lubricant for debris and plan to replace the bearing."
CAGE_ADVICE = "A cage can fail without further warning: inspect the bearing soon."


def defect_rates(bearing: Bearing) -> dict[str, float]:
    """The impacts that each fault makes in one turn of the bearing's shaft."""
    orders = bearing.defect_orders()
    return dict(zip(WORDS, (orders.bpfo, orders.bpfi, 2 * orders.bsf, orders.ftf), strict=True))


@dataclass(frozen=True)
class _Suspect:
    bearing: Bearing
    fault: str
    shaft: float  # its order
    spectra: EnvelopeSpectra
    family: Family

    @property
    def key(self) -> str:
        return f"{self.fault}:{self.bearing.name}"

    @property
    def input_order(self) -> float:
        return self.family.order * self.shaft

    @property
    def offset(self) -> float:
        return self.family.order / defect_rates(self.bearing)[self.fault] - 1

    @property
    def bin_orders(self) -> float:
        """The resolution, in orders of the input shaft."""
        return POINTS_PER_BIN * self.spectra.step * self.shaft

    @property
    def title(self) -> str:
        return f"{WORDS[self.fault]} of bearing {self.bearing.name}"


def examine_bearings(machine: Machine, stretches: list[Tracked], diagnosis: Diagnosis) -> None:
    if machine.bearings:
        _Examination(machine, stretches, diagnosis).run()


class _Examination:
    def __init__(self, machine: Machine, stretches: list[Tracked], diagnosis: Diagnosis) -> None:
        self._machine, self._stretches, self._diagnosis = machine, stretches, diagnosis
        self._shafts = machine.shaft_orders()
        self._names = [machine.channels[i].name for i in machine.indices("waveform")]
        self._hz = float(np.mean([stretch.rpm for stretch in stretches])) / 60
        self._measured = diagnosis.speed_from != "nominal"
        self._tolerance = SLIP_TOLERANCE if self._measured else NOMINAL_TOLERANCE
        tops: dict[float, float] = {}
        for bearing in machine.bearings:
            top = (HARMONICS + 0.3) * max(defect_rates(bearing).values())
            shaft = self._shafts[bearing.shaft]
            tops[shaft] = max(top, tops.get(shaft, 0))
        self._spectra = envelope_spectra(stretches, tops)

    def run(self) -> None:
        untouched = {shaft: spectra.ratios.copy() for shaft, spectra in self._spectra.items()}
        self._erase_synchronous()
        suspects = self._suspects()
        self._record(suspects)
        if self._diagnosis.curves is not None:
            self._diagnosis.curves += self._curves(suspects, untouched)

        least, struck = LEAST_DEPTH, set()
        for _ in range(MOST_FINDINGS):
            # Damaged races and elements modulate at the cage's rate too.
            found = [
                suspect
                for suspect in suspects
                if suspect.family.significant
                and not (suspect.fault == "cage" and suspect.shaft in struck)
            ]
            if not found:
                return
            best = max(found, key=_rank)
            if best.family.depth < least:
                if not struck:
                    self._diagnosis.unclear.append(
                        f"There are faint lines at the rate of the {best.title}. Sound bearings "
                        "show such lines too: watch whether they grow."
                    )
                return
            self._name(best, found)
            self._erase_explained(best)
            # What a strong family leaves behind must not pass for a second fault.
            least = max(least, best.family.depth / 2)
            struck.add(best.shaft)
            suspects = self._suspects()

    def _erase_synchronous(self) -> None:
        """Gears, vanes and loose parts strike in step with a shaft; a bearing never does."""
        locked = all(stretch.locked for stretch in self._stretches)
        meshes = [self._machine.mesh_order(pair) for pair in self._machine.gear_pairs]
        for own, spectra in self._spectra.items():
            rows = np.arange(len(spectra.ratios))
            orders = [own, *meshes] if locked else meshes if self._measured else []
            for shaft in set(self._shafts.values()):
                comb = find_family(
                    spectra, shaft / own, self._tolerance, COMB_HARMONICS, COMB_LINES - 1, rows
                )
                if comb is None or not comb.significant:
                    continue
                if not locked:
                    orders.append(comb.order * own)
                elif (
                    abs(comb.order * own - shaft)
                    <= LOCKED_TOLERANCE * shaft + own * spectra.step / 16
                ):
                    orders.append(shaft)
            for order in set(orders):
                erase(spectra, harmonics_of(order / own, spectra), 5e-4 if locked else 1.5e-3)

    def _suspects(self) -> list[_Suspect]:
        suspects = []
        for bearing in self._machine.bearings:
            shaft = self._shafts[bearing.shaft]
            spectra = self._spectra[shaft]
            near = [i for i, name in enumerate(self._names) if name in bearing.channels]
            rows = np.flatnonzero(np.isin(spectra.channels, near or spectra.channels))
            for fault, rate in defect_rates(bearing).items():
                counts = (
                    (COMB_HARMONICS, COMB_LINES) if fault == "cage" else (HARMONICS, FEWEST_LINES)
                )
                if family := find_family(spectra, rate, self._tolerance, *counts, rows):
                    suspects.append(_Suspect(bearing, fault, shaft, spectra, family))
        return suspects

    def _record(self, suspects: list[_Suspect]) -> None:
        for suspect in suspects:
            self._diagnosis.strengths[suspect.key] = suspect.family.strength
            self._diagnosis.metrics[f"{suspect.bearing.name}.{suspect.fault}.depth"] = (
                suspect.family.depth
            )
        for bearing in self._machine.bearings:
            seen = {suspect.fault for suspect in suspects if suspect.bearing is bearing}
            if missing := [words for fault, words in WORDS.items() if fault not in seen]:
                self._diagnosis.limits.append(
                    f"Bearing {bearing.name}: the signal is too short, or its sample rate too "
                    f"low, to examine the {', '.join(missing)}."
                )

    def _name(self, best: _Suspect, found: list[_Suspect]) -> None:
        hz = best.input_order * self._hz
        seen = f"impacts at {hz:.4g} Hz"
        doubt = 0.002 * hz + best.bin_orders * self._hz / 8
        if any(abs(hz - mains) <= doubt for mains in MAINS_HZ):
            self._diagnosis.unclear.append(
                f"There are {seen}, which fits the {best.title} but is also a multiple of the "
                "mains frequency. If they end the moment that power is cut, they are electrical."
            )
            return
        fits = self._explanations(best, found)
        if len({suspect.fault for suspect in fits}) > 1:
            self._diagnosis.unclear.append(
                f"There are {seen}, as from a damaged bearing. They fit the "
                + " and the ".join(suspect.title for suspect in fits)
                + " alike. A longer recording or a measured speed may tell which."
            )
            return
        best = max(fits, key=_rank)
        part = " or ".join(suspect.bearing.name for suspect in fits)
        family, channel = best.family, self._names[best.spectra.channels[best.family.row]]
        low, high = best.spectra.bands[family.row] * self._hz
        message = (
            f"Damage to {'a' if best.fault == 'rolling_element' else 'the'} {WORDS[best.fault]} "
            f"of bearing {part}: {seen} ({family.order:.3f} per turn, {best.offset:+.1%} from "
            f"the geometry), {family.lines} harmonics, {family.strength:.0f} dB above the noise, "
            f"on {channel} at {low:.0f}-{high:.0f} Hz."
        )
        advice = CAGE_ADVICE if best.fault == "cage" else ADVICE
        self._diagnosis.findings.append(
            Finding(best.fault, part, channel, family.strength, message, advice, best.key)
        )

    def _explanations(self, best: _Suspect, found: list[_Suspect]) -> list[_Suspect]:
        """The suspects that claim the same lines, less those that other evidence rules out."""
        fits = [
            suspect
            for suspect in found
            if abs(suspect.input_order - best.input_order)
            <= max(suspect.bin_orders, best.bin_orders) / 2 + 0.003 * best.input_order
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
        return float(np.median(band) * np.sqrt(suspect.family.depth))

    def _erase_explained(self, best: _Suspect) -> None:
        spacings = np.array([1, best.bearing.defect_orders().ftf]) * best.shaft
        sidebands = np.outer(np.arange(-4, 5), spacings).ravel() * (best.fault != "cage")
        # Each spin of an element strikes two different races, which adds the half harmonics.
        order = best.input_order / (2 if best.fault == "rolling_element" else 1)
        for own, spectra in self._spectra.items():
            centres = np.r_[0, harmonics_of(order / own, spectra)]
            erase(spectra, np.unique(centres[:, None] + sidebands / own), 2e-3)

    def _curves(self, suspects: list[_Suspect], ratios: dict[float, np.ndarray]) -> list[Curve]:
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
    """A cage's many harmonics include the outer race's, so it wins where they are alike."""
    return suspect.family.depth * (1.2 if suspect.fault == "cage" else 1.0)


def _has_sidebands(suspect: _Suspect) -> bool:
    """A moving defect passes through the load zone, with the shaft or with the cage."""
    spacings = {"inner_race": 1.0, "rolling_element": suspect.bearing.defect_orders().ftf}
    spacing = spacings.get(suspect.fault, 0.0)
    if not len(harmonics_of(spacing, suspect.spectra)):
        return False
    orders = suspect.family.order + spacing * np.array([-1.0, 1.0])
    return stands_out(suspect.spectra, suspect.family.row, orders)
