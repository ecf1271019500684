"""A reviewer's edit of an email, as text fields. A field that was not touched keeps its bytes."""

from collections.abc import Collection, Mapping

from sendlatch import compose
from sendlatch._message.addresses import display
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.review.presentation import PEOPLE, people

BODIES = ("text", "html")


def editable(action: EmailAction) -> dict[str, str]:
    fields = {field: ", ".join(map(display, people(action, field))) for field in PEOPLE}
    return fields | {field: _as_typed(getattr(action, field)) for field in ("subject", *BODIES)}


def edited(action: EmailAction, typed: Mapping[str, str], removed: Collection[int] = ()) -> EmailAction:
    """`removed` are the positions of attachments to leave out."""
    result = EmailAction()
    result.CopyFrom(action)
    for field, before in editable(action).items():
        after = _as_typed(typed.get(field, before))
        if after != before:
            result.ClearField(field)  # type: ignore[arg-type]
            result.MergeFrom(compose(**{field: after}))  # type: ignore[arg-type]
    for position in sorted(set(removed) & set(range(len(action.attachments))), reverse=True):
        del result.attachments[position]
    return result


def _as_typed(text: str) -> str:
    """What a form or editor gives back for text that nobody touched."""
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")


def body_left_behind(before: EmailAction, after: EmailAction) -> str | None:
    """The body that still says the old thing, if an edit changed only one of two."""
    kept = [body for body in BODIES if getattr(before, body) == getattr(after, body)]
    return kept[0].replace("html", "HTML") if len(kept) == 1 and after.text and after.html else None
