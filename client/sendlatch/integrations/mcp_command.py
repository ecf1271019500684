"""The `sendlatch-mcp` command."""

import argparse
import asyncio
import os
import sys
from pathlib import Path

from sendlatch.errors import SendlatchError
from sendlatch.integrations.tool import EmailTool

# With the wait for delivery, an answer still comes well within the minute that clients allow.
_MAX_WAIT = 25


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="sendlatch-mcp",
        description="Serves a gated send_email tool over stdio. Reads SENDLATCH_TARGET, and the agent's token "
        "from SENDLATCH_TOKEN or SENDLATCH_TOKEN_FILE.",
    )
    parser.add_argument("--sender", default=os.environ.get("SENDLATCH_SENDER"), help="From. Default: SENDLATCH_SENDER.")
    parser.add_argument("--task", default="", help="Drafts of one task that share a template are reviewed together.")
    parser.add_argument("--signature", default="", help="Added below each body.")
    parser.add_argument("--plain-text", action="store_true", help="Send the body as it is, and not as Markdown.")
    parser.add_argument("--replying-to", type=Path, metavar="FILE", help="The email being answered, as .eml.")
    parser.add_argument("--attachments-from", action="append", default=[], metavar="DIR", help="May be repeated.")
    parser.add_argument("--send-later", action="store_true", help="Let the model give a time to send at.")
    parser.add_argument("--wait", type=float, default=5, help=f"Seconds to wait for a reviewer, up to {_MAX_WAIT}.")
    options = parser.parse_args()
    if not options.sender:
        parser.error("give --sender, the address that the emails come from")
    if not 0 <= options.wait <= _MAX_WAIT:
        parser.error(f"--wait must be 0 to {_MAX_WAIT}, or clients would time out")
    try:
        from sendlatch.integrations.mcp import email_server, serve_stdio

        email = EmailTool(
            sender=options.sender,
            task=options.task,
            signature=options.signature,
            markdown=not options.plain_text,
            replying_to=options.replying_to,
            attachments_from=options.attachments_from,
            send_later=options.send_later,
        )
        asyncio.run(serve_stdio(email_server(email, options.wait)))
    except SendlatchError as error:
        sys.exit(f"error: {error}")
