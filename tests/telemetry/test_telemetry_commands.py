"""Telemetry through `train` and `score`."""

import csv
import json

import numpy as np
import pytest

from gearwarden.tools.cli import main
from support import gearwarden, shared
from support.telemetry import (
    MOTOR,
    SKAB,
    SKAB_TRAINING_ROWS,
    confusion,
    f1_and_false_alarms,
    machine_file,
    motor,
    read_skab,
    skab_files,
    write_rows,
)


def train_and_score(folder, capsys, lines, units=SKAB):
    """The `anomalous` column and the events of the lines after the training rows."""
    header, *rows = lines
    (folder / "first.csv").write_text("\n".join([header, *rows[:SKAB_TRAINING_ROWS]]))
    (folder / "rest.csv").write_text("\n".join([header, *rows[SKAB_TRAINING_ROWS:]]))
    machine = machine_file(folder / "pump.toml", units)
    model, scores = f"{folder}/pump.gwm", folder / "scores.csv"
    assert main(["train", str(machine), f"{folder}/first.csv", "-o", model]) == 0
    capsys.readouterr()
    assert main(["score", model, f"{folder}/rest.csv", "--json", "--scores", str(scores)]) == 0
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    with scores.open() as file:
        return [row["anomalous"] == "1" for row in csv.DictReader(file)], events


def call_outs(events):
    return [e for e in events if e["event"] == "raise" and e["severity"] != "info"]


def test_skab(tmp_path, capsys):
    counts, warned = 0, 0
    for path in skab_files(shared("data/tables/skab")):
        anomalous, events = train_and_score(tmp_path, capsys, path.read_text().splitlines())
        counts += confusion(anomalous, read_skab(path)[SKAB_TRAINING_ROWS:, 8])
        warned += bool(call_outs(events))
    f1, false_alarms = f1_and_false_alarms(counts)
    print(f"F1 {f1:.3f}, false alarms {false_alarms:.1%}, a warning in {warned} files")
    assert f1 >= 0.80 and false_alarms <= 0.135


@pytest.mark.parametrize("units", [SKAB, dict.fromkeys(SKAB, "")])
def test_the_healthy_pump_calls_nobody_out_until_it_overheats(tmp_path, capsys, units):
    path = shared("data/tables/skab/anomaly-free/anomaly-free.csv")
    assert not call_outs(train_and_score(tmp_path, capsys, path.read_text().splitlines(), units)[1])

    rows = read_skab(path)
    rows[5000:, 4] += np.linspace(0, 20, len(rows) - 5000)
    lines = write_rows(tmp_path / "hot.csv", SKAB, rows).read_text().splitlines()
    first = call_outs(train_and_score(tmp_path, capsys, lines, units)[1])[0]
    assert "Temperature is above" in first["message"]


def test_ten_rows_are_refused(tmp_path):
    machine = machine_file(tmp_path / "motor.toml", MOTOR)
    table = write_rows(tmp_path / "ten.csv", MOTOR, motor(10))
    done = gearwarden("train", machine, table, "-o", tmp_path / "motor.gwm", status=2)
    assert "too little data" in done.stderr and "Traceback" not in done.stderr


def test_the_papers_method_is_stored_plotted_and_run(tmp_path):
    machine = machine_file(tmp_path / "motor.toml", MOTOR, '[telemetry]\nmethod = "paper"')
    failed = [1.1, 1, 1.4, 1, 2.5]
    rows = motor(200)
    rows[::10] *= failed
    model, plots = tmp_path / "motor.gwm", tmp_path / "plots.html"
    table = write_rows(tmp_path / "mixed.csv", MOTOR, rows)
    trained = gearwarden("train", machine, table, "-o", model, "--plots", plots)
    assert "K = 2 clusters (180, 20 rows)" in trained.stdout
    for title in ("Elbow", "Silhouette", "Channel correlations", "PCA view"):
        assert f'"text":"{title}"' in plots.read_text()
    later = write_rows(tmp_path / "later.csv", MOTOR, motor(30, seed=1) * failed)
    assert "resemble the failure cluster" in gearwarden("score", model, later).stdout
