"""A LangGraph agent that waits for approval, and is resumed by another process.

python examples/resume_graph.py HOME start      # then kill it, and flush Redis if you like
python examples/resume_graph.py HOME approve
"""

import signal
import sys
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt

from mnemolog import Memory
from mnemolog.langgraph import MnemologSaver, MnemologStore

REFUNDS = ("users", "minh", "refunds")
CONFIG = {"configurable": {"thread_id": "ticket-7", "user_id": "minh"}}


class Refund(TypedDict, total=False):
    order: str
    amount: int
    approver: str


def price(state: Refund) -> Refund:
    print(f"pricing order {state['order']}")
    return {"amount": 120}


def approve(state: Refund) -> Refund:
    return {"approver": interrupt(f"Refund {state['amount']}?")}


def pay(state: Refund, runtime: Runtime) -> None:
    runtime.store.put(REFUNDS, state["order"], dict(state))


def main(home: str, action: str) -> None:
    builder = StateGraph(Refund).add_sequence([price, approve, pay]).add_edge(START, "price")
    with Memory(home) as memory:
        store = MnemologStore(memory)
        graph = builder.compile(checkpointer=MnemologSaver(memory), store=store)
        if action == "start":
            (question,) = graph.invoke({"order": "5512"}, CONFIG)["__interrupt__"]
            print(f"ready for approval: {question.value}", flush=True)
            signal.pause()
        else:
            graph.invoke(Command(resume="Lan"), CONFIG)
            print("paid", store.get(REFUNDS, "5512").value)


if __name__ == "__main__":
    main(*sys.argv[1:])
