"""When two addresses are the same person's. They are valid already, so their domains are in lowercase A-labels."""


def mailbox_of(address: str) -> str:
    """In lowercase, with straight apostrophes and no +tag. Dots stay, since only some providers ignore them."""
    local, _, domain = address.lower().replace("\u2019", "'").rpartition("@")
    return f"{local.partition('+')[0] or local}@{domain}"
