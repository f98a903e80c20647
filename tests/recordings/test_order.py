import pytest

from gearwarden.models.errors import InputError
from gearwarden.tools.recordings.history import read_history
from support.recordings import machine


def history(folder, files, given=None):
    for name, (day, value) in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        stamps = [f"2026-{day} 08:00:{i:02}," if day else "" for i in range(5)]
        rows = "".join(f"{stamp}{value}\n" for stamp in stamps)
        (folder / name).write_text(("time,a\n" if day else "a\n") + rows)
    paths = [folder / name for name in given] if given else [folder]
    blocks = read_history(machine("a", kind="telemetry"), None, paths, "reading")
    return [block.samples[0, 0] for _, _, block in blocks]


@pytest.mark.parametrize(
    "names",
    [
        ["30.01.2026", "03.02.2026", "01.03.2026"],
        ["30-01-2026", "03-02-2026", "01-03-2026"],
        ["12_30_2025", "01_03_2026", "02_01_2026"],
        ["30Jan2026", "3-Feb-2026", "1 March 2026"],
        ["z 30.01.2026_10.12.00", "y 30.01.2026_11.02.00", "x_1_2_2026-02-05"],
    ],
)
def test_files_are_read_by_the_times_in_their_names(tmp_path, names):
    files = {f"{name}.csv": (None, i) for i, name in enumerate(names)}
    assert history(tmp_path, files) == history(tmp_path, files, sorted(files)) == [0, 1, 2]


def test_files_are_read_by_the_times_inside_them(tmp_path):
    files = {"mon.csv": ("01-05", 0), "fri.csv": ("01-09", 1), "a.csv": ("02-01", 2)}
    assert history(tmp_path, files) == history(tmp_path, files, sorted(files)) == [0, 1, 2]


def test_folders_that_overlap_in_time_are_not_shuffled_together(tmp_path):
    days = {"b/1.csv": "01-01", "b/2.csv": "01-03", "a/1.csv": "01-02", "a/2.csv": "01-04"}
    files = {name: (day, i) for i, (name, day) in enumerate(days.items())}
    assert history(tmp_path, files, ["b", "a"]) == [0, 1, 2, 3]


def test_names_whose_order_reads_both_ways_are_asked_about(tmp_path):
    with pytest.raises(InputError, match="day_first"):
        history(tmp_path, {"01-02-2026.csv": (None, 0), "02-01-2026.csv": (None, 1)})
