"""The console: files that a browser runs as they are, against the public API."""

from importlib import resources

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    # Trusted Types make the browser refuse any string as markup, should our scripts ever slip.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def routes() -> list[Route]:
    return [
        _route(
            "/" if file.name == "index.html" else f"/console/{file.name}", file.read_bytes(), kind
        )
        for file in resources.files(__name__).iterdir()
        if (kind := _TYPES.get(file.name.rpartition(".")[2]))
    ]


def _route(path: str, content: bytes, kind: str) -> Route:
    async def send(_: Request) -> Response:
        return Response(content, headers=_HEADERS, media_type=kind)

    return Route(path, send)
