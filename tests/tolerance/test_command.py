import csv
import io
import json

import numpy as np
import pytest

from gearwarden.tools.cli import main
from support import gearwarden


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tolerance")
    table = folder / "gears.csv"
    gearwarden("tolerance", "simulate", "--rows", 600, "-o", table)
    table.write_text(table.read_text().replace("misalignment [um]", "<b>tilt</b> [um]"))
    done = gearwarden(
        "tolerance", "fit", table, "--target", "KTE", "-o", folder / "m.gwt", "--json"
    )
    return folder, json.loads(done.stdout), list(csv.reader(table.read_text().splitlines()))


@pytest.fixture
def predict(fitted, tmp_path, capsys):
    def run(rows, *options):
        with (tmp_path / "new.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        command = ["tolerance", "predict", fitted[0] / "m.gwt", tmp_path / "new.csv", *options]
        status = main(list(map(str, command)))
        out, err = capsys.readouterr()
        return err if status else list(csv.DictReader(io.StringIO(out)))

    return run


def test_fit_leaves_the_other_outputs_out_and_says_it_is_simulated(fitted):
    _, result, table = fitted
    assert len(table[0]) == 1 + 15 + 7
    assert len(result["ranking"]) == 15
    assert set(result["ranking"][:2]) == {"runout_pinion", "runout_wheel"}
    assert len([leak for leak in result["leaks"] if leak["certain"]]) == 6
    assert result["r2"] == max(result["models"], key=lambda model: model["cv_r2"])["r2"] > 0.6
    assert result["simulated"]


def test_the_report_has_every_chart_and_keeps_names_as_text(fitted):
    page = (fitted[0] / "m.html").read_text("utf-8")
    charts = ["Predicted against true", "Permutation importance", "SHAP", "Partial dependence"]
    for words in [*charts, "(TRI) distribution", "not a noise level", "is simulated", "tilt"]:
        assert words in page
    assert "<b>tilt" not in page


def test_a_readers_setting_is_named_as_an_option(fitted, tmp_path, capsys):
    header, first, *_ = fitted[2]
    table = tmp_path / "new.csv"
    table.write_text(f"{','.join(header)}\nMüller,{','.join(first[1:])}\n", "cp1252")
    command = ["tolerance", "predict", str(fitted[0] / "m.gwt"), str(table)]
    assert main([*command, "--encoding", "utf-8"]) == 2
    assert 'give --encoding "cp1252"' in capsys.readouterr().err
    assert main(command) == 0
    assert "Müller" in capsys.readouterr().out


def test_a_row_alone_gets_the_answer_it_gets_in_a_batch(fitted, predict):
    header, *rows = fitted[2]
    batch = predict([header, *rows], "--target-tri", 0.3)
    tri = np.array([float(answer["tri"]) for answer in batch])
    assert (tri.min(), tri.max()) == (0, 1)
    assert {answer["risk"] for answer in batch} == {"low", "medium", "high"}
    worst = int(np.argsort(tri)[-20])
    (alone,) = predict([header, rows[worst]], "--target-tri", 0.3)
    assert alone | {"row": str(worst + 1)} == batch[worst]
    assert " from " in alone["tighten"]
    assert float(alone["tri_after"]) <= 0.3 < float(alone["tri"])
    assert batch[int(tri.argmin())]["tighten"] == ""


def test_units_blanks_outliers_and_formulas_in_new_rows(fitted, predict):
    header, row = fitted[2][0][:16], fitted[2][1][:16]
    (plain,) = predict([header, row])
    in_mm = [
        [name.replace("um]", "mm]") for name in header],
        ["x", *(float(v) / 1e3 for v in row[1:])],
    ]
    assert predict([line[::-1] for line in in_mm])[0]["kte"] == plain["kte"]
    (odd,) = predict([header, ["=1+cmd()", "", 500, *row[3:]]])
    assert (odd["pair"], odd["imputed"]) == ("'=1+cmd()", "pitch_pinion")
    assert odd["outside_training_range"] == "pitch_wheel"
    assert "no column 'pitch_pinion'" in predict([header[2:], row[2:]])
    assert "is no measurement" in predict([header, [*row[:-1], "inf"]])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-9], "damaged"),
        (lambda data: data[:500] + b"\0\1\2" + data[503:], "damaged"),
        (lambda data: data.replace(b"model 1", b"model 2", 1), "another version"),
        (lambda data: data[5:], "not a model"),
    ],
)
def test_a_spoiled_model_is_refused(fitted, tmp_path, capsys, spoil, message):
    (tmp_path / "m").write_bytes(spoil((fitted[0] / "m.gwt").read_bytes()))
    assert main(["tolerance", "predict", str(tmp_path / "m"), str(fitted[0] / "gears.csv")]) == 2
    assert message in capsys.readouterr().err


def test_the_papers_settings_on_chosen_inputs(fitted, tmp_path, capsys):
    options = ["--target", "kte", "--inputs", "runout_*l,kte_rms", "--preset", "paper", "--json"]
    small = tmp_path / "small.csv"
    small.write_text("\n".join(map(",".join, fitted[2][:61])))
    assert (
        main(["tolerance", "fit", str(small), "-o", str(tmp_path / "m"), "--no-report", *options])
        == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert result["ranking"] == ["kte_rms", "runout_wheel"]
    assert "May leak the target: kte_rms" in result["notes"][0]
    assert [model["settings"] for model in result["models"]] == [
        "no trees",
        "500 trees of depth 12",
        "500 trees of depth 8, learning rate 0.05",
    ]


@pytest.mark.parametrize(
    ("rows", "target", "output", "message"),
    [
        (600, "noise", "m", "no column 'noise'"),
        (20, "kte", "m", "has 20 rows"),
        (600, "kte", "t.csv", "overwritten"),
    ],
)
def test_bad_requests(fitted, tmp_path, capsys, rows, target, output, message):
    table = tmp_path / "t.csv"
    table.write_text("\n".join(map(",".join, fitted[2][: rows + 1])))
    assert (
        main(["tolerance", "fit", str(table), "--target", target, "-o", str(tmp_path / output)])
        == 2
    )
    assert message in capsys.readouterr().err
