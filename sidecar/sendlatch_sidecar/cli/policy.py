"""`policy check`, `test` and `explain`. They need no sidecar."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sendlatch import from_eml
from sendlatch.errors import Invalid
from sendlatch_sidecar.cli.options import DEFAULT_CONFIG, AsJson, Task, config_option, load_config, say, say_json

if TYPE_CHECKING:
    from sendlatch_sidecar.config.schema import Config
    from sendlatch_sidecar.policy import Policy

PolicyFile = Annotated[Path | None, typer.Option("--policy", help="Default: the one that the configuration names.")]
MaybeConfig = Annotated[Path | None, config_option("Gives the tenants' domains.")]


def load_policy(policy: Path | None, config: Path | None) -> tuple["Policy", "Config"]:
    from sendlatch_sidecar.config.schema import Config
    from sendlatch_sidecar.policy import Policy

    loaded = load_config(config or DEFAULT_CONFIG) if config or DEFAULT_CONFIG.exists() else Config()
    if not (policy or loaded.policy):
        raise Invalid("Name the rules with --policy FILE, or a --config that names them.")
    return Policy.load(policy or loaded.policy), loaded


def check(
    file: Annotated[Path | None, typer.Argument(help="The same as --policy.")] = None,
    policy: PolicyFile = None,
    config: MaybeConfig = None,
    as_json: AsJson = False,
) -> None:
    """Type-check every rule."""
    from sendlatch_sidecar.identity.double_votes import refuse_double_votes

    rules, loaded = load_policy(file or policy, config)
    refuse_double_votes(loaded.principals, loaded.sso, rules)
    if as_json:
        return say_json({"policy": rules.digest, "rules": [rule.model_dump() for rule in rules.rules]})
    for rule in rules.rules:
        budget = f" ({rule.budget} an hour)" if rule.effect == "allow" else ""
        say(f"{rule.effect:7}{rule.name}{budget}")
    return say(f"The policy is valid. Rules: {len(rules.rules)}. Whatever no rule matches is reviewed.")


def test(
    cases: Annotated[Path, typer.Argument(help="A TOML file of [[cases]].")],
    policy: PolicyFile = None,
    config: MaybeConfig = None,
    as_json: AsJson = False,
) -> None:
    """Run cases against the policy. Exits 1 if one fails."""
    from sendlatch_sidecar.policy.cases import run

    results = list(run(cases, *load_policy(policy, config)))
    failed = sum(bool(fault) for _, fault in results)
    if as_json:
        say_json([{"name": name, "passed": not fault, "fault": fault or ""} for name, fault in results])
    else:
        for name, fault in results:
            say(f"FAIL {name}: {fault}" if fault else f"ok   {name}")
        say(f"{len(results) - failed} of {len(results)} cases pass.")
    raise typer.Exit(bool(failed))


def explain(
    file: Annotated[Path, typer.Argument(metavar="FILE.eml")],
    policy: PolicyFile = None,
    config: MaybeConfig = None,
    tenant: str = "default",
    actor: str = "agent",
    task: Task = "",
    sent_day: Annotated[int, typer.Option(min=0, max=10**9, help="Each recipient's other emails in a day.")] = 0,
    sent_week: Annotated[int, typer.Option(min=0, max=10**9, help="The same, in a week.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Show what each rule makes of an email, by default as if nothing had been sent before."""
    from sendlatch_sidecar.policy.cases import counts_for, effect, first_flags

    rules, loaded = load_policy(policy, config)
    action = from_eml(file.read_bytes(), tenant=tenant, actor=actor, task=task)
    flags = first_flags(action, loaded)
    findings = rules.findings(action, flags, counts_for(action, sent_day, sent_week))
    verdict = rules.verdict_on(findings)
    decision, rule = effect(verdict)
    if as_json:
        results = {finding.rule.name: finding.result for finding in findings}
        return say_json({"effect": decision, "rule": rule, "quorum": verdict.quorum, "flags": flags, "rules": results})
    say(f"Flags: {', '.join(flags) or 'none'}")
    for one, result in findings:
        words = "matches" if result is True else "does not match" if result is False else f"error: {result}"
        say(f"{one.effect:7}{one.name}: {words}")
    quorum = f", by {verdict.quorum} reviewers" if decision == "review" and verdict.quorum > 1 else ""
    return say(f"Result: {decision}{quorum} ({f'rule {rule}' if rule else 'no rule matches'})")
