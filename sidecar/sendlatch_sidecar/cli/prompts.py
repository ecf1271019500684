"""Asks a reviewer in a terminal. What was typed before a question was on the screen is no answer to it."""

import os
import sys
import time

import typer

from sendlatch import Grant
from sendlatch_sidecar.cli.options import say
from sendlatch_sidecar.review.danger import dangers, is_suppressed

# Longer than it takes to see that the screen has changed and stop a finger.
_SETTLE_SECONDS = 0.6


def ask(**choices: str) -> str:
    """One of the keys, or s for skip."""
    choices |= {"s": "skip", "q": "quit"}
    menu = "  ".join(f"[{key}] {words}" for key, words in choices.items())
    _ignore_typed_ahead()
    while (choice := typer.prompt(f"\n{menu}", prompt_suffix="\n> ").strip().lower()) not in choices:
        say(f"Type one of {', '.join(choices)}.")
    if choice == "q":
        raise typer.Exit
    return str(choice)


def agree_or_abort(question: str) -> None:
    _ignore_typed_ahead()
    typer.confirm(question, abort=True)


def confirmed(question: str) -> bool:
    """It takes a word that answers no other question, so a repeated key cannot give it."""
    _ignore_typed_ahead()
    return str(typer.prompt(f"{question} Type yes to go on", "", show_default=False)).strip().lower() == "yes"


def dangers_understood(grant: Grant) -> bool:
    from sendlatch_sidecar.cli import display

    if not (found := dangers(grant.message)):
        return True
    typer.echo()
    for danger in found:
        display.print_field("Danger", danger, fg="red")
    if is_suppressed(grant.message):
        say("Not approved. Edit them out, or first run `sendlatch suppress remove`.")
        return False
    if not (understood := confirmed("Approve it in spite of this?")):
        say("Not approved.")
    return understood


def ask_reason() -> str:
    return str(typer.prompt("Reason, for the agent", "", show_default=False))


def _ignore_typed_ahead() -> None:
    if not sys.stdin.isatty():
        return
    import termios

    terminal = sys.stdin.fileno()
    usual, by_key = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    # By lines, a key without its Enter could not be read, and would start the next answer.
    by_key[3] &= ~termios.ICANON
    by_key[6][termios.VMIN] = by_key[6][termios.VTIME] = 0
    typed = False
    termios.tcsetattr(terminal, termios.TCSANOW, by_key)
    try:
        while True:
            time.sleep(_SETTLE_SECONDS)
            if not os.read(terminal, 65536):
                break
            typed = True  # A held key is waited out.
    finally:
        termios.tcsetattr(terminal, termios.TCSANOW, usual)
    if typed:
        typer.secho("\nWhat you typed before this was shown was ignored.", fg="yellow")
