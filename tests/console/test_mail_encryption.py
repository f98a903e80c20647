"""STARTTLS, against a real SMTP server on loopback."""

import ssl

import pytest

from gearwarden.agent.notify.people import open_routes
from gearwarden.agent.notify.settings import load_notify
from gearwarden.tools.cli import main
from support.mail import mail_server
from support.shipped_broker import certify

ANA = "ana@example.com"


@pytest.fixture(autouse=True)
def certificates(tmp_path, monkeypatch):
    plant, other = certify(tmp_path, "plant", "plant"), certify(tmp_path, "other", "other")
    certify(tmp_path, "good", "mail", plant)
    certify(tmp_path, "expired", "mail", plant, expired=True)
    certify(tmp_path, "foreign", "mail", other)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "plant.crt"))


def route_to(folder, url):
    (folder / "mail.url").write_text(url)
    (folder / "notify.toml").write_text('[[route]]\nname = "all"\nurl_file = "mail.url"')
    return folder / "notify.toml"


@pytest.mark.parametrize("strict", [False, True])
def test_a_plants_own_authority_will_do_and_the_login_is_encrypted(tmp_path, monkeypatch, strict):
    usual = ssl.create_default_context

    def as_from_python_3_13(**options):
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    if strict:
        monkeypatch.setattr(ssl, "create_default_context", as_from_python_3_13)
    with mail_server(tmp_path / "good.crt") as mail:
        assert main(["notify", str(route_to(tmp_path, mail.url(ANA, scheme="mailtos")))]) == 0
    assert (mail.logins, len(mail.to(ANA))) == ([True], 1)


@pytest.mark.parametrize(
    ("certificate", "host", "remedy"),
    [
        ("foreign.crt", "127.0.0.1", "Add the authority"),
        ("other.crt", "127.0.0.1", "Add the server's certificate"),
        ("expired.crt", "127.0.0.1", "Renew"),
        ("good.crt", "localhost", "by the name in its certificate"),
        (None, "127.0.0.1", "offers no encryption"),
    ],
)
def test_a_server_that_proves_nothing_is_told_nothing(tmp_path, capsys, certificate, host, remedy):
    with mail_server(certificate and tmp_path / certificate) as mail:
        url = mail.url(ANA, scheme="mailtos", host=host)
        assert main(["notify", str(route_to(tmp_path, url))]) == 1
    printed = "".join(capsys.readouterr())
    assert remedy in printed and "s3cret" not in printed
    assert not mail.logins and not mail.messages


@pytest.mark.parametrize(
    ("start", "warning"),
    [
        ("mailto://ana:s3cret@mail.example:587?", "unencrypted"),
        ("mailtos://ana:s3cret@mail.example:587?verify=no&", "whoever answers"),
        ("mailtos://ana:s3cret@mail.example:587?", ""),
        ("mailto://mail.example:25?", ""),
    ],
)
def test_an_exposed_password_is_warned_of_before_any_is_sent(tmp_path, caplog, start, warning):
    open_routes(load_notify(route_to(tmp_path, f"{start}from={ANA}&to={ANA}")))
    said = "".join(r.getMessage() for r in caplog.records if r.name.startswith("gearwarden"))
    assert warning in said and bool(said) == bool(warning) and "s3cret" not in said
