"""The contract holds on each kind of home, and through a server."""

import secrets

import pytest

from mnemolog import Memory
from mnemolog.calls.keys import RIGHTS
from tests.support.serving import listening
from tests.support.sites import Site


def pytest_collection_modifyitems(items):
    """A server does not know what kind of home it serves, so one kind is enough."""

    def repeats(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        return (params.get("kind"), params.get("way")) == ("cluster", "http")

    items[:] = [item for item in items if not repeats(item)]


@pytest.fixture(params=["direct", "http"])
def way(request):
    return request.param


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("served"), None, {})
    secret = site.open().create_key(RIGHTS, all_tenants=True).secret
    site.close()
    with listening(site, "serve") as url:
        yield url, secret


@pytest.fixture
def open_memory(request, open_memory, way):
    if way == "direct":
        return open_memory
    url, secret = request.getfixturevalue("served")
    own = secrets.token_hex(4)

    def open_one(tenant=own):
        opened = Memory(url, tenant=tenant, api_key=secret)
        request.addfinalizer(opened.close)
        return opened

    return open_one
