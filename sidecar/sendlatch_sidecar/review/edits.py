"""A reviewer's edit of an email, as text fields. A field that was not touched keeps its bytes."""

import re
from collections.abc import Collection, Mapping
from html import unescape
from urllib.parse import unquote

from sendlatch import compose
from sendlatch._message import markdown
from sendlatch._message.addresses import display, recipients
from sendlatch.v1.action_pb2 import Attachment, EmailAction
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.review.presentation import PEOPLE, people
from sendlatch_sidecar.screening.flags.making import CHECK, flag

BODIES = ("text", "html")
_CID = re.compile(r"""(?i)cid:([^\s"'<>()]+)""")


def markdown_of(action: EmailAction) -> str | None:
    return markdown.source_of(action.text, action.html)


def editable(action: EmailAction) -> dict[str, str]:
    """Where both bodies come from Markdown, `text` is that Markdown and there is no `html`."""
    shown = [field for field in ("shown_to", "shown_cc") if people(action, field)]
    fields = {field: ", ".join(map(display, people(action, field))) for field in (*PEOPLE, *shown)}
    source = markdown_of(action)
    bodies = {body: getattr(action, body) for body in BODIES} if source is None else {"text": source}
    return fields | {field: _as_typed(text) for field, text in ({"subject": action.subject} | bodies).items()}


def edited(action: EmailAction, typed: Mapping[str, str], removed: Collection[int] = ()) -> EmailAction:
    """`removed` are the positions of attachments to leave out."""
    result = EmailAction()
    result.CopyFrom(action)
    fields = editable(action)
    for field, before in fields.items():
        after = _as_typed(typed.get(field, before))
        if after != before:
            result.ClearField(field)  # type: ignore[arg-type]
            result.MergeFrom(compose(**{field: after}))  # type: ignore[arg-type]
    if "html" not in fields and _as_typed(typed.get("text", fields["text"])) != fields["text"]:
        result.html = markdown.render(result.text)
        # The text shows Markdown's marks only if it did before.
        if markdown.plain_text(action.text, action.html) == action.text:
            result.text = markdown.plain_text(result.text, result.html)
    getting = {address.lower() for address in recipients(result)}
    for shown in (result.shown_to, result.shown_cc):
        for position in reversed([at for at, box in enumerate(shown) if box.address.lower() in getting]):
            del shown[position]
    for position in sorted(set(removed) & set(range(len(action.attachments))), reverse=True):
        del result.attachments[position]
    return result


def _as_typed(text: str) -> str:
    """What a form or editor gives back for text that nobody touched."""
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")


def broken(before: EmailAction, after: EmailAction) -> list[Flag]:
    """What an edit has left half done. Its own flags cannot tell, since they do not know the original."""
    found = []
    if body := body_left_behind(before, after):
        detail = f"You changed one body and not the other. Some readers will see the unchanged {body}."
        found.append(Flag(kind="one_body", level=CHECK, detail=detail))
    kept = {file.content_id for file in after.attachments}
    lost = [file.filename or file.content_id for file in _shown_in(after.html, before) if file.content_id not in kept]
    found += flag("image_removed", CHECK, "Readers will see a broken image where the HTML shows", lost)
    return found


def body_left_behind(before: EmailAction, after: EmailAction) -> str | None:
    """The body that still says the old thing, if an edit changed only one of two."""
    kept = [body for body in BODIES if getattr(before, body) == getattr(after, body)]
    if len(kept) == 1 and after.text and after.html and markdown_of(after) is None:
        return kept[0].replace("html", "HTML")
    return None


def _shown_in(html: str, action: EmailAction) -> list[Attachment]:
    """The action's files that this HTML refers to."""
    files = [file for file in action.attachments if file.content_id]
    named = {form for name in _CID.findall(unescape(html)) for form in (name, unquote(name))} if files else set()
    return [file for file in files if file.content_id in named]
