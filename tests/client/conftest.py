import contextlib

import pytest

from tests.client.host_driver import HostDriver
from tests.client.tcp_proxy import TcpProxy
from tests.support.hosts import Machine


@pytest.fixture
def create_host_driver(tmp_path_factory):
    """Creates a HostDriver. Its path is short, because hosts create Unix sockets there."""
    with contextlib.ExitStack() as stack:
        yield lambda host, directory_name="work": stack.enter_context(
            HostDriver(tmp_path_factory.mktemp("h"), host, directory_name=directory_name)
        )


@pytest.fixture
def machine(tmp_path):
    with Machine(tmp_path) as machine:
        yield machine


@pytest.fixture
def proxy(hub):
    with TcpProxy(hub) as proxy:
        yield proxy
