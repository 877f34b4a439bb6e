"""The two recall tools, over MCP on stdio."""

import asyncio
import json
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from ef_query import Tools


def serve(tools: Tools) -> None:
    asyncio.run(_run(tools))


async def _run(tools: Tools) -> None:
    read_only = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
    listed = [
        types.Tool.model_validate({**schema, "annotations": read_only}) for schema in tools.schemas("mcp")
    ]

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listed)

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        reply = await asyncio.to_thread(tools.call, params.name, params.arguments or {})
        return types.CallToolResult(
            content=[types.TextContent(text=reply)], is_error="error" in json.loads(reply)
        )

    server: Server[Any] = Server(
        "epistemic-fold",
        version=version("epistemic-fold"),
        instructions=tools.instruction,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
