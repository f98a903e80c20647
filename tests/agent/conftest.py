import pytest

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
