"""Starts sendlatch-mcp and calls it as an MCP host would, with no model."""

import asyncio
import os
import re
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters


async def main():
    server = StdioServerParameters(
        command=str(Path(sys.executable).with_name("sendlatch-mcp")),
        args=["--sender", "Bot <bot@acme.example>", "--task", "weekly-summary"],
        env={name: value for name, value in os.environ.items() if name.startswith("SENDLATCH_")},
    )
    async with Client(server) as client:
        arguments = {"to": ["team@acme.example"], "subject": "From MCP", "body": "All green."}
        answer = (await client.call_tool("send_email", arguments)).content[0].text
        while answer.startswith("WAITING"):
            print(answer, flush=True)
            email_id = re.search(r"\(Email (\w+)\)", answer)[1]
            answer = (await client.call_tool("check_email", {"id": email_id})).content[0].text
        print(answer)


asyncio.run(main())
