"""Training, reuse and a user's own classifier, on simulated recordings."""

import csv
import subprocess
import sys

import numpy as np
import pytest

from gearwarden.models.bundle.file import load_bundle
from gearwarden.models.errors import InputError
from gearwarden.models.lstm.litert import LiteRtClassifier
from gearwarden.models.machine.description import load_machine
from gearwarden.tools.analysis.scoring import score_recordings
from gearwarden.tools.cli import main
from gearwarden.tools.simulator.files import write_recording
from gearwarden.tools.simulator.schedule import Fault, Point, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from gearwarden.tools.training.lstm import examples
from gearwarden.tools.training.lstm.fit import describe_lstm, fit_lstm
from support.simulated import TWO_STAGES, channel, machine_from
from support.tflite_files import dense_classifier

RATE = 12800
TWO_CHANNELS = TWO_STAGES + channel("b", "g") + channel("load", "%", "load")
QUICK = '[lstm]\nchannels = ["a", "b"]\nunits = 6\nsequence = 32\nlearning_rate = 0.01\n'
TEXT = TWO_CHANNELS + QUICK + "max_steps = 200\n"
MACHINE = machine_from(TEXT)
WORN = Schedule(faults=(Fault("gear_distributed"),))


def run(*arguments):
    return main([str(argument) for argument in arguments])


def record(path, schedule=None, seconds=12, **options):
    write_recording(Simulator(MACHINE, schedule, **options), path, seconds)
    return path


def lstm_scores(model, path, machine=None):
    readings = [reading for _, reading in score_recordings(model, [path], machine)]
    return np.array([reading.scores["lstm"] for reading in readings if "lstm" in reading.scores])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lstm")
    (folder / "m.toml").write_text(TEXT)
    healthy, worn = record(folder / "healthy.wav"), record(folder / "worn.wav", WORN, seed=1)
    assert run("train", folder / "m.toml", healthy, "--faulty", worn, "-o", folder / "m.gwm") == 0
    return folder


def test_the_score_separates_recordings_that_it_never_saw(folder, tmp_path):
    paths = record(tmp_path / "1.wav", seed=7), record(tmp_path / "2.wav", WORN, seed=8)
    assert run("score", folder / "m.gwm", *paths, "--scores", tmp_path / "s.csv") == 0
    limit = load_bundle(folder / "m.gwm").limits()["lstm"]
    with (tmp_path / "s.csv").open() as file:
        over = [float(row["lstm"]) > limit for row in csv.DictReader(file)]
    assert over == [False] * 12 + [True] * 12


def test_the_same_recordings_give_the_same_weights(folder):
    again = fit_lstm(MACHINE, RATE, [folder / "healthy.wav"], [folder / "worn.wav"])
    assert again.export() == load_bundle(folder / "m.gwm").lstm.export()
    assert "still improving" in describe_lstm(again)[-1]


def test_training_stops_by_itself_and_owns_up_where_there_is_nothing_to_learn(folder, tmp_path):
    machine = machine_from(TWO_CHANNELS + QUICK)
    alike = tmp_path / "copy.wav"
    alike.write_bytes((folder / "healthy.wav").read_bytes())
    lstm = fit_lstm(machine, RATE, [folder / "healthy.wav"], [alike])
    assert lstm.summary["converged"]
    assert lstm.summary["accuracy"] == pytest.approx(0.5)
    assert "poorly" in describe_lstm(lstm)[-1]
    runner = lstm.start(machine)
    windows = Simulator(machine, seed=9).read(10)[:, :2].reshape(10, RATE, 2)
    assert max(runner.score(window.T) for window in windows) <= lstm.limit


def test_the_engine_is_a_setting_that_needs_no_new_model(folder, tmp_path, monkeypatch):
    model = load_bundle(folder / "m.gwm")
    slight = record(
        tmp_path / "1.wav", Schedule(faults=(Fault("gear_distributed", None, 0.15),)), 3
    )
    by_numba = lstm_scores(model, slight)
    monkeypatch.delattr("gearwarden.models.lstm.network.lstm_probabilities")
    by_litert = lstm_scores(model, slight, machine_from(TEXT + 'engine = "litert"\n'))
    assert 0.02 < by_numba.mean() < 0.98
    np.testing.assert_allclose(by_litert, by_numba, atol=1.1 / 400)


def test_scoring_imports_neither_jax_nor_litert(folder):
    script = (
        "import sys; from gearwarden.tools.cli import main\n"
        "assert main(['score', 'm.gwm', 'worn.wav']) == 0\n"
        "assert not {'jax', 'ai_edge_litert'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True, capture_output=True)


def test_export_writes_the_bundles_classifier(folder, tmp_path):
    assert run("export", folder / "m.gwm", "-o", tmp_path / "m.tflite") == 0
    exported = LiteRtClassifier((tmp_path / "m.tflite").read_bytes(), "m.tflite")
    sequences = Simulator(MACHINE, WORN).read(0.1)[:, :2].reshape(-1, 32, 2) * np.float32(0.7)
    expected = load_bundle(folder / "m.gwm").lstm.classifier()(sequences)
    np.testing.assert_allclose(exported(sequences), expected, atol=1e-4)


def test_a_similar_machine_reuses_the_lstm_without_faulty_recordings(folder, tmp_path):
    healthy, bundle = record(tmp_path / "h.wav", build=1, seed=2), tmp_path / "other.gwm"
    assert run("train", folder / "m.toml", healthy, "--lstm", folder / "m.gwm", "-o", bundle) == 0
    model = load_bundle(bundle)
    later = lstm_scores(model, record(tmp_path / "1.wav", build=1, seed=3))
    worn = lstm_scores(model, record(tmp_path / "2.wav", WORN, build=1, seed=4))
    assert later.max() < model.lstm.limit < worn.min()
    with pytest.raises(InputError, match="is for 12800 Hz, not 6400 Hz"):
        fit_lstm(MACHINE, 6400, [healthy], [], folder / "m.gwm")


def test_a_users_own_classifier_runs_from_the_bundle(folder, tmp_path, capsys):
    own, settings, bundle = tmp_path / "own.tflite", tmp_path / "m.toml", tmp_path / "own.gwm"
    # Abnormal where the mean of |x| over 200 samples passes 1.
    own.write_bytes(dense_classifier(np.ones((1, 200)), "LOGISTIC", rectified=True, bias=-200))
    command = "train", settings, folder / "healthy.wav", "--lstm", own, "-o", bundle

    settings.write_text(TWO_CHANNELS + "[lstm]\ninput_scale = 0.1\n")
    assert run(*command) == 2
    assert "100% of this machine's healthy sequences abnormal" in capsys.readouterr().err

    settings.write_text(TWO_CHANNELS + "[lstm]\ninput_scale = 2.2\n")
    assert run(*command) == 0
    own.unlink()
    model = load_bundle(bundle)
    assert model.machine == load_machine(settings)
    assert lstm_scores(model, folder / "healthy.wav").max() < 0.1
    assert lstm_scores(model, folder / "worn.wav").min() > 0.9


@pytest.mark.parametrize(
    ("setting", "seconds", "words"),
    [
        ('channels = ["load"]', 12, "'load' is not one of the waveforms a, b"),
        ("sequence = 10000\nunits = 256", 12, "batch × sequence × units"),
        ("", 2, "faulty recordings hold 2 windows"),
    ],
)
def test_what_cannot_be_trained_is_refused(folder, tmp_path, setting, seconds, words):
    machine = machine_from(f"{TWO_CHANNELS}[lstm]\n{setting}\n")
    with pytest.raises(InputError, match=words):
        fit_lstm(
            machine, RATE, [folder / "healthy.wav"], [record(tmp_path / "f.wav", WORN, seconds)]
        )


def test_run_in_other_operating_points_and_stops_are_left_out(tmp_path):
    points = Point(6), Point(6, load=0.5), Point(9, load=0.5), Point(9, 0, 0)
    path = record(tmp_path / "shift.wav", Schedule(points))
    every = examples.read_windows(MACHINE, RATE, [path], [0])
    assert len(examples.running(every, every)) == 9
    at_full_load = machine_from(TEXT + "[operating_point]\nload = [95, 105]\n")
    chosen = examples.read_windows(at_full_load, RATE, [path], [0], skip=2)
    assert np.array_equal(chosen, every[2:6])


def test_long_recordings_are_thinned_evenly(tmp_path, monkeypatch):
    path = record(tmp_path / "long.wav", seconds=70)
    every = examples.read_windows(MACHINE, RATE, [path], [0])
    monkeypatch.setattr(examples, "MAX_VALUES", 20 * RATE)
    assert np.array_equal(examples.read_windows(MACHINE, RATE, [path], [0]), every[::4])


def test_validation_takes_unbroken_blocks_of_time():
    learn, validate = examples.split_in_time(np.arange(100))
    assert validate.tolist() == [*range(20, 30), *range(70, 80)]
    assert len(learn) == 80
    for count in range(examples.MIN_WINDOWS, 30):
        assert all(map(len, examples.split_in_time(np.arange(count))))
