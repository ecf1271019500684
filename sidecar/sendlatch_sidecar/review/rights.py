"""Tells a person where their rights end, so that a part is not taken for the whole."""

from sendlatch_sidecar.core.principal import Principal, Role


def limits_in_words(who: Principal) -> list[str]:
    return [
        f"Your reach{_in(who, tenant)} is limited to the emails of {', '.join(actors)}."
        for tenant, actors in who.limits().items()
    ]


def reach_in_words(who: Principal) -> list[str]:
    """There is nothing to say to a reviewer of whole tenants."""
    if Role.REVIEWER not in who.roles:
        return ["You are a viewer: you can read, but not decide.", *limits_in_words(who)]
    lines = limits_in_words(who)
    for tenant in who.tenants:
        if not (decided := who.actors_in(tenant, Role.REVIEWER)):
            lines.append(f"You are a viewer{_in(who, tenant)}.")
        elif decided != who.actors_in(tenant):
            lines.append(f"You decide{_in(who, tenant)} only for {', '.join(decided)}.")
    return lines


def _in(who: Principal, tenant: str) -> str:
    return f" in {tenant}" if len(who.tenants) > 1 else ""
