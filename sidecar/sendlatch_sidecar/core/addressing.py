"""When two addresses are the same person's. They are valid already, so their domains are in lowercase A-labels."""


def spelling_of(address: str) -> str:
    """In lowercase, and with straight apostrophes."""
    return address.lower().replace("\u2019", "'")


def mailbox_of(address: str) -> str:
    """That spelling with no +tag. Dots stay, since only some providers ignore them."""
    local, _, domain = spelling_of(address).rpartition("@")
    return f"{local.partition('+')[0] or local}@{domain}"
