"""The tool as an MCP server. It can ask, check and withdraw. It cannot approve, and it elicits nothing."""

import asyncio
from typing import Any

from sendlatch.errors import missing_extra
from sendlatch.integrations.tool import NAME, Answer, EmailTool

try:
    from mcp import types
    from mcp.server import Server, ServerRequestContext
    from mcp.server.stdio import stdio_server
except ImportError as error:
    raise missing_extra("mcp", error) from None

_BY_ID = {
    "type": "object",
    "properties": {"id": {"type": "string", "description": "The email's id, from an earlier answer."}},
    "required": ["id"],
}


def email_server(email: EmailTool, wait: float) -> Server[Any]:
    """`wait` is how many seconds a call waits for a reviewer before it answers "waiting".

    A setting that is a function is given the SDK's `ServerRequestContext`.
    """
    tools = [
        types.Tool(name=NAME, description=email.description, input_schema=email.schema),
        types.Tool(
            name="check_email",
            description="Find out what has become of an email that you asked to send.",
            input_schema=_BY_ID,
            annotations=types.ToolAnnotations(read_only_hint=True),
        ),
        types.Tool(
            name="withdraw_email", description="Take back an email that has not been sent yet.", input_schema=_BY_ID
        ),
    ]

    def answer(name: str, arguments: dict[str, Any], request: ServerRequestContext[Any]) -> Answer:
        if name == NAME:
            # MCP has no reruns, and a request's id may be used again as soon as it is answered.
            return email.send("", arguments, wait, run=request)
        if name == "check_email":
            return email.check(str(arguments.get("id", "")), wait)
        if name == "withdraw_email":
            return email.withdraw(str(arguments.get("id", "")))
        return Answer(f"INVALID: the tools are {', '.join(tool.name for tool in tools)}.")

    async def list_tools(*_: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(request: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        said = await asyncio.to_thread(answer, call.name, call.arguments or {}, request)
        return types.CallToolResult(content=[types.TextContent(type="text", text=said.text)], is_error=not said.grant)

    return Server("sendlatch", on_list_tools=list_tools, on_call_tool=call_tool)


async def serve_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())
