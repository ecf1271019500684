"""A plan is one call's work, written as a generator so that the engine can advance many together.

A plan takes each step with `yield from`, which gives the step's result or raises its error.
"""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, NamedTuple, ParamSpec, TypeVar

from sendlatch.errors import SendlatchError
from sendlatch_sidecar.core.commands import Command

P = ParamSpec("P")
T = TypeVar("T")


class Work(NamedTuple):
    function: Callable[[], object]


class Write(NamedTuple):
    function: Callable[[], object]


Step = Command[object] | Sequence[Command[object]] | Work | Write
Plan = Generator[Step, Any, T]


def work(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Plan[T]:
    """Runs something slow or blocking in a worker thread. It may read the store, and must not write to it."""
    result: T = yield Work(partial(function, *args, **kwargs))
    return result


def write(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Plan[T]:
    """Runs a write that is no command, such as of a large blob, in the writer's thread."""
    result: T = yield Write(partial(function, *args, **kwargs))
    return result


def commit(command: Command[T]) -> Plan[T]:
    """Has the rules decide a command, and gives the answer once it is durable."""
    answer: T = yield command
    return answer


def commit_each(commands: Sequence[Command[T]]) -> Plan[list[T | SendlatchError]]:
    """As `commit`, but a command that is refused gives its error in place of an answer."""
    answers: list[T | SendlatchError] = yield commands
    return answers
