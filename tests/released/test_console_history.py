"""A console's folder as the first release left it opens whole."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from gearwarden.agent.notify import calls
from gearwarden.models.errors import InputError
from gearwarden.tools.console import alarm_history, measurement_tables
from gearwarden.tools.console.database import Database
from gearwarden.tools.console.users import Users
from support.broker import broker  # noqa: F401
from support.console_pages import TABS
from support.fleet import console_here

TABLES = ("gateways", "machines", "journal", "episodes", "trends", "spectra", "captures")


@pytest.fixture
def folder(tmp_path):
    with tarfile.open(Path(__file__).with_name("console-1.tar.xz")) as archive:
        archive.extractall(tmp_path / "console", filter="data")
    return tmp_path / "console"


def query(folder, sql):
    with closing(sqlite3.connect(folder / "history.sqlite")) as db:
        return db.execute(sql).fetchall()


def layout(folder):
    return query(
        folder,
        "SELECT m.type, m.name, c.name FROM sqlite_master m"
        " LEFT JOIN pragma_table_info(m.name) c ORDER BY 1, 2, c.cid",
    )


def test_every_row_is_kept_and_the_layout_is_todays(folder, tmp_path):
    counts = [query(folder, f"SELECT count(*) FROM {table}") for table in TABLES]
    columns = "id, machine, started, ended, severity, message, acknowledged_by, shelved_until"
    before = query(folder, f"SELECT {columns} FROM episodes ORDER BY id")
    unsent = [
        body
        for (body,) in query(folder, "SELECT CAST(body AS TEXT) ->> 'id' FROM webhook ORDER BY id")
    ]
    with closing(Database(folder / "history.sqlite")) as database, database.read() as db:
        episodes = alarm_history.episodes(db, "1 ORDER BY id")
        assert [call.event.id for call in calls.oldest(db, "webhook", 100).values()] == unsent
    assert [tuple(getattr(e, c) for c in columns.split(", ")) for e in episodes] == before
    notes = [note.text for episode in episodes for note in episode.notes]
    assert notes == ["seen at the stand", "Ölprobe sent", "until the stop"] and len(unsent) > 3
    assert [query(folder, f"SELECT count(*) FROM {table}") for table in TABLES] == counts
    assert [(0,)] not in counts
    Database(tmp_path / "history.sqlite").close()
    assert layout(folder) == layout(tmp_path)


def test_an_upgrade_that_fails_leaves_the_file_as_it_was(folder, monkeypatch):
    before = layout(folder)
    monkeypatch.setattr(measurement_tables, "upgrade_from_1", lambda db: db.execute("nonsense"))
    with pytest.raises(InputError):
        Database(folder / "history.sqlite")
    assert (layout(folder), query(folder, "PRAGMA user_version")) == (before, [(1,)])


def test_its_users_log_in_and_every_page_opens(folder, broker, monkeypatch):  # noqa: F811
    assert Users(folder).names() == ["ana", "ben"]
    assert Users(folder).verify("ana", "ana's long password", "")
    (folder / "users.json").unlink()
    monkeypatch.setattr(Database, "prune", lambda *_: None)  # however old the fixture has grown
    with console_here(folder, broker.settings()) as site:
        assert "2 machines on 2 gateways" in site.text("/")
        assert [row["action"] for row in site.table("/activity.csv")] == [
            *("capture", "acknowledge", "note", "shelve")
        ]
        paths = [f"/alarms/{number}" for (number,) in site.query("SELECT id FROM episodes")]
        for place in ("device=gw&machine=box", "device=gw-2&machine=pump"):
            paths += [f"/machine{end}?{place}&tab={tab}" for tab in TABS for end in ("", "/charts")]
        for path in ("/alarms?view=all", "/activity", "/limits", "/metrics", *paths):
            assert site.fetch(path)[0] == 200, path
        ((capture,),) = site.query("SELECT name FROM captures")
        site.text(f"/machine/waveform?device=gw&machine=box&capture={capture}", b"")
