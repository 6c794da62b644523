from langchain_core.messages import AIMessage
from langgraph.graph import MessagesState
from langgraph.types import Command, interrupt

from mnemolog.langgraph import MnemologSaver, MnemologStore
from tests.support.events import texts
from tests.support.graphs import chain, on


def test_another_client_resumes_a_graph_and_reads_its_store(memory, open_memory):
    def graph(client):
        def ask(state):
            return {"messages": [AIMessage(interrupt("?"))]}

        return chain(MnemologSaver(client, record=True), MessagesState, ask=ask)

    graph(memory).invoke({"messages": [("user", "Xin chào \\ \x00")]}, on(user="minh"))
    MnemologStore(memory).put(("users", "minh"), "k", {"drink": "trà"})
    other = open_memory()
    state = graph(other).invoke(Command(resume="Chào Minh"), on(user="minh"))
    said = ["Xin chào \\ \x00", "Chào Minh"]
    assert texts(state["messages"]) == texts(other.messages("t", user="minh")) == said
    assert len(list(graph(other).get_state_history(on()))) == 3
    store = MnemologStore(other)
    assert store.list_namespaces() == [("users", "minh")]
    assert store.get(("users", "minh"), "k").value == {"drink": "trà"}
    assert store.search(("users",), query="tea")[0].score > 0
    assert store.delete_namespace(("users",)).counts["semantic"] == 1
