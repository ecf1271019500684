"""What the model is told of the tool's arguments."""

from typing import Any

_STRINGS = {"type": "array", "items": {"type": "string"}}


def schema(*, markdown: bool, signed: bool, replying: bool, files: str | None, send_later: bool) -> dict[str, Any]:
    """`files` is a sentence that names the files to choose from, or None if there will never be any."""
    to = "Recipients, each as name@example.com or Name <name@example.com>."
    subject = "One line."
    body = f"The finished email in {'Markdown, without HTML' if markdown else 'plain text'}, with no placeholders."
    if signed:
        body += " A signature is added, so write none."
    if replying:
        to += " Leave it out to reply to the email that you are answering."
        subject += " Leave it out in a reply."
        body += " Do not quote the email that you are answering."
    properties = {
        "to": _STRINGS | {"description": to},
        "subject": {"type": "string", "description": subject},
        "body": {"type": "string", "description": f"{body} Never blank."},
        "cc": _STRINGS | {"description": "Who gets a copy."},
        "bcc": _STRINGS | {"description": "Who gets a hidden copy."},
        "in_reply_to": {
            "type": "string",
            "description": "For a reply: the Message-ID header of the email that it answers, such as "
            "<CAF3x9@mail.example.com>. Never a mail API's own id. Leave it out if you do not have it.",
        },
        "references": _STRINGS | {"description": "For a reply: the References header of the email that it answers."},
        "attachments": _STRINGS | {"description": f"Names of files to attach.{files}"},
        "send_at": {
            "type": "string",
            "description": "Only to send it later: the date and time with its offset from UTC on that day, such as "
            "2030-01-07T09:00+01:00. To change it afterwards, the email must first be withdrawn.",
        },
        "note": {"type": "string", "description": "Why you are sending it. Only the reviewer reads this."},
        "revises": {"type": "string", "description": "Only after a REDRAFT answer: the id that it gave."},
        "ask_again": {
            "type": "boolean",
            "description": "Only to repeat on purpose an email that was SENT or REJECTED. A person always reviews it, "
            "and is told that you asked again. Say why in note.",
        },
    }
    if files is None:
        del properties["attachments"]
    if not send_later:
        del properties["send_at"]
    return {
        "type": "object",
        "properties": properties,
        "required": ["body"] if replying else ["to", "subject", "body"],
        "additionalProperties": False,
    }
