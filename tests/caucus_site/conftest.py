import pytest

from tests.caucus_site.hub_factory import SERVERS, create_hub


@pytest.fixture(scope="module", params=SERVERS)
def server(request, database, tmp_path_factory):
    """runserver, then serve, on the session's database."""
    with create_hub(tmp_path_factory.mktemp("server"), serve=SERVERS[request.param]) as hub:
        yield hub
