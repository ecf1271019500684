"""What a reader sees in a message, by the email package alone, to compare with what an action says."""

import email.policy
import re


def _lines(text):
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n")


def _leaves(part):
    if part.get_content_maintype() != "multipart":
        return [part]
    return [leaf for child in part.iter_parts() for leaf in _leaves(child)]


def _raw_attached(data):
    """The bytes of each attached message, which the email package would only give parsed."""
    return re.findall(rb"(?s)Content-Type: message/.*?\r\n\r\n(.*?)\r\n--=_[0-9a-f]{32}\.", data)


def as_received(mail):
    message = email.message_from_string(mail.data.decode(errors="surrogateescape"), policy=email.policy.default)
    people = {
        name: [(" ".join(person.display_name.split()), person.addr_spec) for person in message[name].addresses]
        for name in ("From", "To", "Cc", "Bcc", "Reply-To")
        if name in message
    }
    leaves, attached = _leaves(mail.message), _raw_attached(mail.data)
    bodies = {part.get_content_type(): _lines(part.get_content()) for part in leaves if not part["Content-Disposition"]}
    files = [
        (
            part.get_filename(""),
            part.get_content_type(),
            attached.pop(0) if part.get_content_maintype() == "message" else part.get_payload(decode=True),
            part.get("Content-ID", "").strip("<>"),
            part.get_content_disposition() == "inline",
        )
        for part in leaves
        if part["Content-Disposition"]
    ]
    usual = {
        *people,
        "Subject",
        "Date",
        "Message-ID",
        "X-Sendlatch-Id",
        "MIME-Version",
        "Content-Type",
        "Content-Transfer-Encoding",
    }
    return {
        "envelope": (mail.sender, mail.recipients),
        "people": people,
        "subject": str(message["Subject"]),
        "text": bodies.get("text/plain", ""),
        "html": bodies.get("text/html", ""),
        "files": sorted(files),
        "headers": [(name, value.replace("\r\n", "")) for name, value in message.raw_items() if name not in usual],
    }


def as_approved(action):
    people = {"From": [action.sender], "To": action.to, "Cc": action.cc, "Reply-To": action.reply_to}
    everyone = [box.address for box in (*action.to, *action.cc, *action.bcc)]
    thread = [("In-Reply-To", action.in_reply_to), ("References", " ".join(action.references))]
    return {
        "envelope": (action.sender.address, list(dict.fromkeys(everyone))),
        "people": {
            name: [(" ".join(b.name.split()), b.address) for b in boxes] for name, boxes in people.items() if boxes
        },
        "subject": action.subject,
        "text": _lines(action.text),
        "html": _lines(action.html),
        "files": sorted(
            (f.filename, f.content_type.split(";")[0].lower(), f.content, f.content_id, f.inline)
            for f in action.attachments
        ),
        "headers": [pair for pair in thread if pair[1]] + [(header.name, header.value) for header in action.headers],
    }
