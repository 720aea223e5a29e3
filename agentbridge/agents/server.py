"""`agent-bridge mcp`: one agent's session, served over stdio until its client goes."""

import asyncio
import logging
import signal
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from mcp import types
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server

from agentbridge import __version__
from agentbridge.agents import catalog
from agentbridge.agents.connection import BrokerConnection
from agentbridge.agents.handover import Handover
from agentbridge.agents.stdio import Input, Output, OutputGauge
from agentbridge.agents.tools import ToolCall
from agentbridge.home import Home

# Each call that waits for the broker holds a thread.
_THREADS = 64

Context = ServerRequestContext[Any]


def serve(home: Home, *, name: str | None, agent: str | None, job_of: str | None) -> None:
    logging.basicConfig(format="agent-bridge: %(message)s")
    # Claude Code ends a server with SIGINT, and there is nothing to save.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(_AgentServer(BrokerConnection(home, name, job_of), agent).run())


class _AgentServer:
    def __init__(self, connection: BrokerConnection, agent: str | None) -> None:
        self._connection = connection
        self._agent = agent
        self._handover = Handover(connection, OutputGauge())

    async def run(self) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        server: Server[Any] = Server(
            "agent-bridge",
            version=__version__,
            instructions=catalog.INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        server.middleware[:] = [self._observe]
        requests = Input()
        try:
            async with stdio_server(requests, Output(self._handover.written, requests.end)) as (reader, writer):
                # Only the revisions of MCP that have a handshake. A process is one session here, and Codex shares
                # a server between its threads if it speaks the stateless revision.
                await serve_loop(server, reader, writer, lifespan_state=None)
            await self._handover.close()
        finally:
            await self._connection.close()

    async def _observe(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        if ctx.method == "initialize":
            await self._connection.start(self._agent or _agent_of(ctx))
        if ctx.method == "notifications/cancelled":
            self._handover.release((ctx.params or {}).get("requestId"))
        return await call_next(ctx)

    async def _list_tools(self, ctx: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=catalog.listing())

    async def _call_tool(self, ctx: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        arguments, meta, adapter = dict(params.arguments or {}), ctx.meta or {}, self._connection.adapter
        # This tool is not listed. Hooks call it, and would show anything that it said to the model.
        if params.name == "identify":
            adapter.identify(arguments, meta)
            await self._connection.catch_up()
            return types.CallToolResult(content=[])
        subagent = await adapter.is_from_subagent(arguments, meta)
        await self._connection.catch_up()
        call = ToolCall(self._connection, self._handover, ctx.request_id, subagent=subagent)
        text, failed = await call.run(params.name, arguments)
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)


def _agent_of(greeting: Context) -> str:
    match (greeting.params or {}).get("clientInfo"):
        case {"name": "claude-code"}:
            return "claude"
        case {"name": "codex-mcp-client"}:
            return "codex"
        case {"name": "opencode"}:
            return "opencode"
    return "other"
