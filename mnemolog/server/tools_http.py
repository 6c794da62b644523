"""MCP over streamable HTTP, behind the same keys and limits as the API."""

import contextlib
from collections.abc import AsyncIterator

from mcp.server.transport_security import TransportSecuritySettings
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from mnemolog.calls import LocalCalls
from mnemolog.home import Home
from mnemolog.server import rights
from mnemolog.server.admission import Admission
from mnemolog.server.api import refusal
from mnemolog.server.listening import listening
from mnemolog.server.tools import ToolScope, tool_server
from mnemolog.streams.errors import MnemologError


@contextlib.asynccontextmanager
async def serving_tools(
    home: Home, tenant: str, scope: ToolScope, host: str, port: int
) -> AsyncIterator[str]:
    """Serve MCP to callers who could do over the API all that the tools do."""
    admission = Admission(home)
    await admission.check_address(host)
    tools = tool_server(LocalCalls(home, tenant), scope).streamable_http_app(
        json_response=True,
        stateless_http=True,
        max_request_body_size=home.settings.server.max_body_bytes,
        # Admission checks Host and Origin, and knows when keys make that needless.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )

    async def guarded(connection: Scope, receive: Receive, send: Send) -> None:
        if connection["type"] == "http":
            try:
                grant = await admission.admit(Request(connection))
                rights.require_all(grant, tenant, scope.user, scope.rights)
            except MnemologError as error:
                return await refusal(error)(connection, receive, send)
        await tools(connection, receive, send)

    async with listening(guarded, host, port) as url:
        yield f"{url}/mcp"
