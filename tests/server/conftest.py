import secrets
from typing import NamedTuple

import pytest

from mnemolog import Memory
from mnemolog.calls.keys import RIGHTS
from tests.support.serving import client, listening
from tests.support.sites import Site


class Served(NamedTuple):
    site: Site
    url: str
    operator: str


@pytest.fixture(scope="session")
def keyed(tmp_path_factory):
    """A server whose home has keys."""
    site = Site(tmp_path_factory.mktemp("keyed"), None, {"server": {"max_body_bytes": 100_000}})
    secret = site.open().create_key(RIGHTS, all_tenants=True).secret
    site.close()
    with listening(site, "serve") as url:
        yield Served(site, url, secret)
    site.close()


@pytest.fixture
def operator(keyed):
    """An empty tenant of that server."""
    with Memory(keyed.url, tenant=secrets.token_hex(4), api_key=keyed.operator) as memory:
        yield memory


@pytest.fixture
def holder(request, keyed, operator):
    """Makes a key of that tenant, and opens a Memory with it."""

    def make(rights=("read", "write", "erase"), user=None):
        memory = Memory(keyed.url, api_key=operator.create_key(rights, user=user).secret)
        request.addfinalizer(memory.close)
        return memory

    return make


@pytest.fixture
def http(keyed, operator):
    """Plain HTTP, with a key of that tenant that has every right."""
    with client(keyed.url, operator.create_key(RIGHTS).secret) as opened:
        yield opened
