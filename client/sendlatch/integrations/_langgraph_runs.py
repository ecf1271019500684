"""What a run was started with, and what a graph needs in order to run.

LangGraph saves the strings, numbers and booleans of `configurable` with each checkpoint. The rest, and the context,
may be secrets or live objects. So those stay in this process, and an interrupt only names them.
"""

import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

NEEDS = "needs"
CONTEXT = "context"
_MAX_REMEMBERED = 10_000
_LANGGRAPHS_OWN = ("__", "checkpoint_", "langgraph_", "ls_", "lc_")
_OF_A_CHECKPOINT = ("source", "step", "parents", "writes")


class Started(NamedTuple):
    configurable: dict[str, Any]
    context: Any
    #: The names of what a checkpoint does not hold.
    needs: list[str]


_remembered: dict[str, Started] = {}
_remembering = threading.Lock()


def started_with(configurable: Mapping[str, Any], metadata: Mapping[str, Any], context: Any) -> Started:
    given = {name: value for name, value in configurable.items() if _is_users(name)}
    saved = saved_values({**given, **metadata})
    kept = {name for name, value in saved_values(given).items() if saved.get(name) == value}
    needs = [name for name, value in given.items() if value is not None and name not in kept]
    return Started(given, context, needs if context is None else [CONTEXT, *needs])


def saved_values(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in metadata.items()
        if _is_users(name) and name not in _OF_A_CHECKPOINT and isinstance(value, str | int | float)
    }


def remember(interrupt_id: str, started: Started) -> None:
    with _remembering:
        _remembered[interrupt_id] = started
        if len(_remembered) > _MAX_REMEMBERED:
            del _remembered[next(iter(_remembered))]


def recall(interrupt_id: str) -> Started:
    return _remembered.get(interrupt_id) or Started({}, None, [])


def forget(interrupt_id: str) -> None:
    with _remembering:
        _remembered.pop(interrupt_id, None)


def has_breakpoints(graph: Any) -> bool:
    return any(one.interrupt_before_nodes or one.interrupt_after_nodes for one in _with_subgraphs(graph))


def is_async(graph: Any) -> bool:
    """Whether a node, edge or tool of it is a coroutine function, which `invoke` cannot run."""
    nodes = [node for one in _with_subgraphs(graph) for node in one.nodes.values()]
    steps = [node.bound for node in nodes]
    steps += [tool for step in steps for tool in getattr(step, "tools_by_name", {}).values()]
    for one in _with_subgraphs(graph):
        branches = getattr(getattr(one, "builder", None), "branches", {})
        steps += [branch.path for named in branches.values() for branch in named.values()]
    return any(
        getattr(step, "func", None) is None and (getattr(step, "afunc", None) or getattr(step, "coroutine", None))
        for step in steps
    )


def _with_subgraphs(graph: Any) -> Iterator[Any]:
    yield graph
    yield from (subgraph for _, subgraph in graph.get_subgraphs(recurse=True) if hasattr(subgraph, "nodes"))


def _is_users(name: object) -> bool:
    return isinstance(name, str) and not name.startswith(_LANGGRAPHS_OWN) and name not in ("thread_id", "run_id")
