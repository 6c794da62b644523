"""One agent hands a thread to another. They share nothing but the home.

python examples/handoff.py HOME
"""

import sys

from mnemolog import Conflict, Memory

THREAD, USER = "ticket-8", "minh"


def triage(memory: Memory) -> None:
    place = {"thread": THREAD, "user": USER, "agent": "triage"}
    memory.append(place | {"role": "user", "text": "I was charged twice for order 5512."})
    memory.put_state(THREAD, {"order": "5512", "worker": None}, user=USER)
    note = "Both charges are confirmed. Refund one."
    memory.append(place | {"type": "handoff", "text": note, "data": {"to": "billing"}})


def claim(memory: Memory, worker: str) -> bool:
    """However many workers try at once, one gets the thread."""
    state = memory.get_state(THREAD, user=USER)
    if state.value["worker"]:
        return False
    try:
        claimed = state.value | {"worker": worker}
        memory.put_state(THREAD, claimed, user=USER, expected_version=state.version)
    except Conflict:
        return False
    return True


def billing(memory: Memory, worker: str) -> None:
    (last,) = memory.messages(THREAD, user=USER, last=1)
    if last.type == "handoff" and last.data["to"] == "billing" and claim(memory, worker):
        print(f"{worker} takes over, with this prompt:")
        for message in memory.context(THREAD, user=USER).messages:
            print(f"  {message['role']}: {message['content']}")


def main(home: str) -> None:
    with Memory(home) as memory:
        triage(memory)
    for worker in ("billing-1", "billing-2"):
        with Memory(home) as memory:
            billing(memory, worker)


if __name__ == "__main__":
    main(*sys.argv[1:])
