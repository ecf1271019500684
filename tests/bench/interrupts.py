"""An email's whole life through LangGraph's interrupt and resume."""

import sqlite3
import uuid
from contextlib import closing
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from tests.bench.lives import BODY, in_threads


class Mail(TypedDict):
    email: str
    sent: bool


def with_langgraph(folder, count):
    def review(state):
        return {"sent": interrupt(state["email"])}

    with closing(sqlite3.connect(folder / "langgraph.db", check_same_thread=False)) as db:
        graph = StateGraph(Mail).add_node(review).add_edge(START, "review").compile(SqliteSaver(db))

        def life(_):
            config = {"configurable": {"thread_id": uuid.uuid4().hex}}
            assert "__interrupt__" in graph.invoke({"email": BODY}, config)
            assert graph.invoke(Command(resume=True), config)["sent"] is True

        return in_threads(life, count)
