import pytest

from gearwarden.tools.cli import main
from support.broker import Subscriber, broker  # noqa: F401
from support.gateway import Gateway
from support.shipped_broker import shipped  # noqa: F401


@pytest.fixture
def heard(broker):  # noqa: F811
    with Subscriber(broker.settings(), name="test") as subscriber:
        yield subscriber


@pytest.fixture
def gateway(tmp_path, broker):  # noqa: F811
    return Gateway(tmp_path / "gateway", broker.url)


@pytest.fixture
def cli(broker, gateway, capsys):  # noqa: F811
    def run(*arguments, status=0):
        options = ["--broker", broker.url, "--key", gateway.key_file, "--by", "ana"]
        capsys.readouterr()
        ended = main([str(word) for word in (*arguments, *options)])
        printed = capsys.readouterr()
        # An agent in this process prints its events there too.
        lines = (printed.out + printed.err).splitlines()
        said = "\n".join(line for line in lines if not line.startswith("{"))
        assert ended == status, said
        return said

    return run
