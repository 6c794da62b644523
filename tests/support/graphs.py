"""Small graphs for tests."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph


class Notes(TypedDict):
    notes: Annotated[list, operator.add]


def chain(saver, state=Notes, **nodes):
    builder, previous = StateGraph(state), START
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(previous, name)
        previous = name
    return builder.compile(checkpointer=saver)


def noting(text):
    return lambda state: {"notes": [text]}


def on(thread="t", user=None):
    return {"configurable": {"thread_id": thread} | ({"user_id": user} if user else {})}
