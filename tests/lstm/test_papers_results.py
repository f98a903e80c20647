"""The axle paper's methods on a real gearbox, and on a short simulated endurance test."""

import numpy as np
from msgspec.structs import replace

from benchmarks import axle_endurance
from gearwarden.models.lstm.model import cut_sequences
from gearwarden.models.machine.description import load_machine
from gearwarden.models.machine.lstm_settings import LstmSettings
from gearwarden.tools.training.lstm import weights
from gearwarden.tools.training.lstm.examples import read_windows
from gearwarden.tools.training.lstm.fit import fit_lstm
from support import shared


def test_the_quantized_lstm_knows_a_broken_tooth_at_an_unseen_load(monkeypatch):
    machine, folder = load_machine(shared("data/machines/gearbox.toml")), shared("data/gearbox")
    fit_network, fits = weights.fit_network, []
    monkeypatch.setattr(weights, "fit_network", lambda *a: fits.append(fit_network(*a)) or fits[0])
    healthy, broken = ([folder / f"{state}30hz{load}.csv" for load in (0, 70)] for state in "hb")
    lstm = fit_lstm(machine, 12800, healthy, broken)

    unseen = [
        cut_sequences(read_windows(machine, 12800, [folder / f"{state}30hz30.csv"], [0]), 100)
        for state in "hb"
    ]
    truth, sequences = np.repeat([False, True], list(map(len, unseen))), np.concatenate(unseen)
    by_numba, by_litert = (lstm.classifier(engine)(sequences) for engine in ("numba", "litert"))
    quantized = np.mean((by_numba > 0.5) == truth)
    unquantized = np.mean((fits[0].unquantized(sequences / lstm.scales) > 0.5) == truth)
    apart = abs(by_numba - by_litert).max()
    print(f"{len(truth)} sequences, {fits[0].steps} steps: {quantized=:.2%}, {unquantized=:.2%}")
    print(f"the engines differ by {apart:.1e}; the file has {len(lstm.export())} bytes")
    assert lstm.summary["converged"]
    assert quantized >= 0.99
    assert unquantized - quantized < 0.002
    assert apart < 0.01


def test_wear_shows_on_all_lines_first_and_a_crack_on_every_method(tmp_path):
    life = axle_endurance.Life(runs=32, learn_from=4, learn_runs=4, wear_from=12, crack_from=20)
    axle = replace(axle_endurance.AXLE, lstm=LstmSettings(learning_rate=0.01, max_steps=400))
    methods = axle_endurance.endurance_test(life, tmp_path, axle)
    stages = axle_endurance.stages(life)
    for shares in methods.values():
        assert np.mean(shares[stages["healthy, unseen"]]) < 0.2
        assert np.mean(shares[stages["last"]]) > 0.9
    all_lines, local, *_ = map(axle_endurance.lasting_from, methods.values())
    assert life.wear_from <= all_lines < life.crack_from
    assert all_lines <= local
    assert np.mean(methods["LSTM"][stages["worn"]]) < 0.5
