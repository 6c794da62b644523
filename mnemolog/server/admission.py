"""Who is calling: the key, the address, the rate and the size of a request."""

import ipaddress
import time
from collections import Counter

from starlette.requests import Request

from mnemolog.calls.keys import RIGHTS, Grant, grant_of, has_keys, key_id
from mnemolog.home import Home
from mnemolog.server.errors import Forbidden, TooFrequent, TooLarge, Unauthorized
from mnemolog.streams.errors import InvalidInput

_EVERYTHING = Grant(None, None, list(RIGHTS))


class Admission:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._settings = home.settings.server
        self._keyed = False
        self._second = 0
        self._requests: Counter[str] = Counter()

    async def check_address(self, host: str) -> None:
        await self._home.look()
        if not is_loopback(host) and not self._needs_keys():
            raise InvalidInput(
                f"{host} is not a loopback address, and this home has no API keys; "
                "make one with `mnemolog keys create`"
            )

    async def admit(self, request: Request) -> Grant:
        secret = _secret(request)
        if grant_of(self._home, secret):
            self._count(key_id(secret))
        else:
            self._count(request.client.host if request.client else "")
        return await self.identify(request)

    async def identify(self, request: Request) -> Grant:
        await self._home.look()  # a key may have been made or revoked by another process
        if grant := grant_of(self._home, _secret(request)):
            return grant
        if "authorization" in request.headers:
            raise Unauthorized("the API key is unknown or revoked")
        if self._needs_keys():
            raise Unauthorized("this server needs an API key, as `Authorization: Bearer <key>`")
        _refuse_other_sites(request)
        return _EVERYTHING

    async def body(self, request: Request) -> bytes:
        limit, body = self._settings.max_body_bytes, bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise TooLarge(f"the request is too large: the limit is {limit} bytes")
        return bytes(body)

    def _needs_keys(self) -> bool:
        self._keyed = self._keyed or has_keys(self._home)
        return self._keyed

    def _count(self, caller: str) -> None:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._requests = second, Counter()
        self._requests[caller] += 1
        if self._requests[caller] > (limit := self._settings.requests_per_second):
            raise TooFrequent(f"more than {limit} requests in one second; try again")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _secret(request: Request) -> str:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def _refuse_other_sites(request: Request) -> None:
    """Any web page can make a browser call loopback, and can point its own name there."""
    host = request.headers.get("host", "")
    name, _, port = host.rpartition(":")
    if not is_loopback((name if port.isdecimal() else host).strip("[]")):
        raise Forbidden("without API keys, this server answers only to a loopback Host")
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        raise Forbidden("without API keys, this server answers no other site's pages")
