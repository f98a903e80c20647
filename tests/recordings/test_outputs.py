import pytest

from gearwarden.models.errors import InputError
from gearwarden.tools.outputs import check_output

TABLE = "a,b\n" + "1,2\n" * 30
SCORES = "recording,time,seconds,state\nx.wav,,1,running\n"


@pytest.mark.parametrize("name", ["day/run.csv", "day/inner/run.wav", "day/2004.02.12.10.32.39"])
def test_a_recording_in_an_input_folder_is_kept_whatever_is_asked(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir(parents=True)
    path.write_text(TABLE)
    (tmp_path / "link.html").symlink_to(path)
    for output in (path, tmp_path / "link.html"):
        with pytest.raises(InputError, match="also an input"):
            check_output(output, [None, tmp_path / "day"], overwrite=True)


@pytest.mark.parametrize("name", ["run.csv", "run.WAV", "run.txt", "run.csv.gz", "pump.toml"])
def test_the_users_data_is_replaced_only_on_request(tmp_path, name):
    (tmp_path / name).write_text(TABLE)
    with pytest.raises(InputError, match="not overwritten"):
        check_output(tmp_path / name)
    check_output(tmp_path / name, overwrite=True)


@pytest.mark.parametrize(
    ("name", "content"), [("s.csv", SCORES), ("s.csv", ""), ("m.gwm", "x"), ("r.html", "<p>")]
)
def test_an_earlier_result_is_written_again(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    (tmp_path / "day").mkdir()
    check_output(tmp_path / name, [tmp_path / "day"])
