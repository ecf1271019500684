"""An HTML body as a document that looks the same, and runs and loads nothing."""

from sendlatch._message import html
from sendlatch.v1.action_pb2 import EmailAction

_UNREAD = "<!DOCTYPE html><html lang=en><title>HTML body</title><p>{}</p></html>"


def preview(action: EmailAction) -> str:
    try:
        return rewritten(action)
    except Exception:  # A stored grant may hold any HTML, and must still be shown.
        return _UNREAD.format("This HTML could not be previewed. Read its source.")


def rewritten(action: EmailAction) -> str:
    _, document = html.read_document(action.html)
    if document is None:
        return _UNREAD.format("This HTML is too long or tangled to preview. Read its source." if action.html else "")
    # Imported here, so that a sidecar that has seen no HTML does not hold the parsers.
    from sendlatch_sidecar.review.preview.markup import Markup

    return Markup(document, action.attachments).text()
