"""Who may use the console, and from where. Every server here listens on loopback."""

import base64
import json
import ssl
import subprocess

import pytest

from gearwarden.tools.console.users import FREE_ATTEMPTS, Users
from support import gearwarden, program
from support.fleet import Reporter, console_here, console_process

PASSWORD = "correct horse battery"


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Origin": "http://localhost:1"},
        {"X-Gearwarden": "1", "Origin": "http://localhost:1"},
        {"X-Gearwarden": "1", "Origin": "null"},
        {"X-Gearwarden": "1", "Sec-Fetch-Site": "same-site"},
        {"X-Gearwarden": "1", "Host": "rebound.invalid"},
        {"X-Gearwarden": "1", "X-Forwarded-For": "127.0.0.2"},
    ],
)
def test_a_request_from_elsewhere_changes_nothing(site, send, headers):
    send(Reporter().event())
    site.wait_text("/alarms", "Unacknowledged")
    assert site.fetch("/alarms/1/acknowledge", b"", headers)[0] == 403
    assert site.fetch("/alarms/1/acknowledge")[0] == 405
    assert site.count("journal") == 1


def test_a_page_on_another_site_cannot_act(tmp_path, site, send, page):
    send(Reporter().event())
    site.wait_text("/alarms", "Unacknowledged")
    target = f"{site.address}/alarms/1/acknowledge"
    (tmp_path / "other.html").write_text(f'<form method="post" action="{target}"><button>')
    page.goto((tmp_path / "other.html").as_uri())
    page.evaluate("url => fetch(url, {method: 'POST', mode: 'no-cors'}).catch(() => {})", target)
    page.evaluate(
        "url => fetch(url, {method: 'POST', headers: {'X-Gearwarden': 1}}).catch(() => {})", target
    )
    page.click("button")
    page.get_by_text("Only the console's own pages").wait_for()
    assert site.count("journal") == 1


def test_beyond_loopback_it_will_not_start_without_a_user_and_tls(tmp_path, broker):
    command = ["console", "--data", tmp_path, "--broker", broker.url, "--host", "no-such.invalid"]
    assert "--add-user" in gearwarden(*command, status=2).stderr
    assert (
        "at least 10" in gearwarden(*command, "--add-user", "ana", input="short", status=2).stderr
    )
    gearwarden(*command, "--add-user", "ana", input=PASSWORD)
    assert PASSWORD not in (tmp_path / "users.json").read_text()
    assert (tmp_path / "users.json").stat().st_mode & 0o077 == 0
    assert "unencrypted" in gearwarden(*command, status=2).stderr


def test_beyond_loopback_nothing_is_open_even_if_every_user_is_removed(tmp_path, broker):
    with console_here(tmp_path / "console", broker.settings(), loopback=False) as site:
        for path in ("/", "/alarms.csv", "/metrics", "/machine/charts", "/activity"):
            assert site.fetch(path)[0] == 401


def test_logging_in_names_the_person_until_the_user_is_removed(site, deliver, page):
    users = Users(site.folder)
    users.add("ana", PASSWORD)
    deliver(Reporter().event())
    page.goto(f"{site.address}/alarms")
    for password, outcome in (
        ("wrong password", page.locator("#toast", has_text="Wrong name or password")),
        (PASSWORD, page.get_by_text("Unacknowledged")),
    ):
        page.get_by_label("Name").fill("ana")
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Log in").click()
        outcome.wait_for(state="attached")  # a toast is hidden after a while
    page.wait_for_load_state()
    page.get_by_role("button", name="Acknowledge").click()
    page.click("dialog .primary")
    page.get_by_text("by ana").wait_for()
    users.remove("ana")
    page.get_by_text("This console has no users").wait_for()
    assert site.fetch("/alarms/1/note", b'{"note": "x"}')[0] == 401


def test_a_note_outlasts_an_expired_login(site, deliver, page):
    users = Users(site.folder)
    users.add("ana", PASSWORD)
    deliver(Reporter().event())

    def log_in_and_open_the_dialog():
        page.get_by_label("Name").fill("ana")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url("**/alarms")
        page.get_by_role("button", name="Add note").click()

    page.goto(f"{site.address}/alarms")
    log_in_and_open_the_dialog()
    page.get_by_label("Note").fill("a long account")
    users.add("ana", PASSWORD)  # ends her session
    log_in_and_open_the_dialog()
    page.click("dialog .primary")
    page.get_by_text("ana: a long account").wait_for()


def test_a_scraper_with_a_stale_password_locks_nobody_else_out(site):
    Users(site.folder).add("ana", PASSWORD)
    stale = {"Authorization": "Basic " + base64.b64encode(b"ana:old password").decode()}
    assert {site.fetch("/metrics", headers=stale)[0] for _ in range(FREE_ATTEMPTS + 1)} == {401}
    login = json.dumps({"name": "ana", "password": PASSWORD}).encode()
    assert site.fetch("/login", login)[0] == 200


def test_guessing_is_cut_short(site, monkeypatch):
    monkeypatch.setattr("gearwarden.tools.console.users.LOCKOUT_SECONDS", 86400)
    Users(site.folder).add("ana", PASSWORD)
    guess = b'{"name": "ana", "password": "guess"}'
    answers = [site.fetch("/login", guess)[0] for _ in range(FREE_ATTEMPTS + 1)]
    assert answers == [403] * FREE_ATTEMPTS + [429]


def test_it_serves_https(tmp_path, broker):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    request = (
        "req -x509 -newkey ed25519 -nodes -subj /CN=console -addext subjectAltName=IP:127.0.0.1"
    )
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    with console_process(
        tmp_path / "c", broker, "--tls-cert", certificate, "--tls-key", key
    ) as site:
        assert site.address.startswith("https://127.0.0.1:")
        assert site.fetch("/", context=ssl.create_default_context(cafile=certificate))[0] == 200
