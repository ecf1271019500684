"""When two addresses are the same person's. They are valid already, so their domains are in lowercase A-labels."""


def mailbox_of(address: str) -> str:
    """The address in lowercase and without its +tag. Dots stay, since only some providers ignore them."""
    local, _, domain = address.lower().rpartition("@")
    return f"{local.partition('+')[0] or local}@{domain}"
