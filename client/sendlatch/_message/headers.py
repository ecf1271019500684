"""The headers that an action may carry beyond its own fields."""

#: Repeats the Message-ID, which providers such as Gmail, Outlook and SES replace.
MARKER = "X-Sendlatch-Id"

# None of these routes mail, names a sender or changes how the body is read.
ALLOWED_HEADERS = (
    "List-Unsubscribe",
    "List-Unsubscribe-Post",
    "List-Id",
    "Auto-Submitted",
    "Precedence",
    "Importance",
    "Priority",
    "X-Priority",
    "Sensitivity",
    "Content-Language",
    "X-Entity-Ref-ID",
)
