"""Which refusals mean "no such user". The replies follow the wording of the usual servers."""

import pytest

from sendlatch._message.bounces import is_no_such_user, unknown_in

JANE, JOE = "jane@example.com", "o'joe@example.org"


@pytest.mark.parametrize(
    "reply",
    [
        "550 5.1.1 <jane@example.com>: Recipient address rejected: User unknown in virtual mailbox table",
        "550 5.1.1 <Jane@Example.com>: Recipient address rejected: User unknown in relay recipient table",
        "550 5.1.1 The email account that you tried to reach does not exist. Please try double-checking the "
        "recipient's email address for typos. https://support.google.com/mail/?p=NoSuchUser a1-2.550 - gsmtp",
        "550 5.1.10 RESOLVER.ADR.RecipientNotFound; Recipient not found by SMTP address lookup",
        "550 5.1.1 Adresse inconnue",
        "553 5.3.0 <jane@example.com>... No such user here",
        "550 No Such User Here",
        "550 Unknown user",
        "511 sorry, no mailbox here by that name (#5.1.1 - chkusr)",
        "550 sorry, no mailbox here by that name. (#5.1.1)",
        "554 delivery error: dd This user doesn't have a yahoo.com account (jane@example.com) [0]",
        "552 1 Requested mail action aborted, mailbox not found",
        "550 Invalid Recipient - https://mail.example/spam-policy#550",
        "550 5.5.0 jane@example.com: user does not exist",
    ],
)
def test_no_such_user_is_known_by_its_code_or_its_words(reply):
    assert is_no_such_user(reply, JANE)


@pytest.mark.parametrize(
    "reply",
    [
        "450 4.1.1 <jane@example.com>: Recipient address rejected: User unknown in local recipient table",
        "450 5.1.1 User unknown",
        "550 4.1.1 User unknown",
        "550 5.7.1 No such user!",
        "550 5.1.1 Blocked by policy",
        "552 5.2.2 Mailbox full",
        "550 5.2.1 The email account that you tried to reach is disabled",
        "554 5.7.1 <jane@example.com>: Relay access denied",
        "550 Unknown user, and we do not relay",
        "550 5.1.1 Relaying denied",
        "550 5.4.1 Recipient address rejected: Access denied",
        "550 5.1.0 <bot@acme.example>: Sender address rejected: User unknown in virtual mailbox table",
        "550 5.1.1 <bot@acme.example>... User unknown",
        "550 Sender verify failed: no such user",
        "553 5.1.8 Domain of address does not exist",
        "550 5.1.2 Host unknown",
        "501 5.1.3 Bad recipient address syntax",
        "550 Unknown user name or bad password",
        "550 Login failed: no such user",
        "535 5.1.1 Unknown user",
        "501 Invalid recipient",
        "535 5.7.8 Unknown user or bad password",
        "550 Requested action not taken: mailbox unavailable",
        "550 Unrouteable address",
        "550 Client 5.1.1.7 is listed",
        "404 Mailbox not found",
        "no such user",
    ],
)
def test_any_other_refusal_is_not(reply):
    assert not is_no_such_user(reply, JANE)


def test_an_address_cannot_spell_the_reply():
    assert not is_no_such_user("550 <5.1.1@example.com> refused", "5.1.1@example.com")


@pytest.mark.parametrize(
    ("detail", "recipients", "unknown"),
    [
        ("550 5.1.1 User unknown", [JANE], [JANE]),
        ("550 5.1.1 User unknown", [JANE, JOE], []),
        (f"550 5.1.1 <{JOE}>: User unknown", [JANE, JOE], [JOE]),
        (f"Sent to nobody. {JANE}: 552 5.2.2 Mailbox full; {JOE}: 550 5.1.1 User unknown", [JANE, JOE], [JOE]),
        (str({JANE: (550, b"5.1.1 User unknown"), JOE: (550, b"No such user")}), [JANE, JOE], [JANE, JOE]),
        (f"sender {JANE}: 550 5.1.1 User unknown", [JANE], []),
        (f"Sent to nobody. {JANE}: 550 5.1.1 <member@list.example>: 550 User unknown", [JANE], []),
        (f"{JANE}: 550 5.1.1 <bot@acme.example>: 550 Sender verify failed", [JANE], []),
        ("boss@example.com: 550 5.1.1 User unknown", [JANE], []),
    ],
)
def test_an_adapters_account_gives_only_the_recipients_that_it_is_clearly_about(detail, recipients, unknown):
    assert unknown_in(detail, recipients) == unknown
