import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import anthropic
import pytest
from anthropic.lib.tools import ToolError

from mnemolog.anthropic import AsyncMemoryTool, MemoryTool

TEA = "/memories/likes/tea.md"
ASK = {"model": "scripted", "max_tokens": 64, "messages": [{"role": "user", "content": "Hello"}]}
SCRIPT = [
    {"command": "view", "path": "/memories"},
    {"command": "create", "path": TEA, "file_text": "Green tea\nNo sugar\n"},
    {"command": "create", "path": "/memories/scratch.txt", "file_text": "x"},
    {"command": "str_replace", "path": TEA, "old_str": "Green", "new_str": "Jasmine"},
    {"command": "insert", "path": TEA, "insert_line": 1, "insert_text": "At dawn\n"},
    {"command": "rename", "old_path": "/memories/likes", "new_path": "/memories/drinks"},
    {"command": "delete", "path": "/memories/scratch.txt"},
    {"command": "view", "path": "/memories/drinks/tea.md", "view_range": [2, 3]},
    {"command": "view", "path": "/memories/"},
    {"command": "view", "path": "/memories/../secrets"},
]


class Claude(BaseHTTPRequestHandler):
    """Uses the memory tool as the script says, one command a turn."""

    def do_POST(self):
        turn = len(self.server.requests)
        self.server.requests.append(
            json.loads(self.rfile.read(int(self.headers["content-length"])))
        )
        block, stop = {"type": "text", "text": "Done"}, "end_turn"
        if turn < len(SCRIPT):
            block = {
                "type": "tool_use",
                "id": f"use_{turn}",
                "name": "memory",
                "input": SCRIPT[turn],
            }
            stop = "tool_use"
        message = {"id": f"{turn}", "type": "message", "role": "assistant", "model": "scripted"}
        usage = {"input_tokens": 1, "output_tokens": 1}
        body = json.dumps(message | {"content": [block], "stop_reason": stop, "usage": usage})
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def claude():
    with HTTPServer(("127.0.0.1", 0), Claude) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        server.options = {"base_url": f"http://127.0.0.1:{server.server_port}", "api_key": "dummy"}
        yield server
        server.shutdown()


def check_the_script_ran(memory, requests):
    assert requests[0]["tools"] == [{"type": "memory_20250818", "name": "memory"}]
    results = [request["messages"][-1]["content"][0] for request in requests[1:]]
    assert [bool(result.get("is_error")) for result in results] == [False] * 9 + [True]
    assert results[7]["content"].endswith("\n     2\tAt dawn\n     3\tNo sugar")
    listed = [line.partition("\t")[2] for line in results[8]["content"].splitlines()[1:]]
    assert listed == ["/memories", "/memories/drinks/", "/memories/drinks/tea.md"]
    assert "'../secrets' is refused" in results[9]["content"]
    memory.sync()
    assert [hit.text for hit in memory.recall("tea", user="minh")] == [
        "Jasmine tea\nAt dawn\nNo sugar"
    ]


def test_the_sdks_tool_runner_drives_all_six_commands(memory, claude):
    with anthropic.Anthropic(**claude.options) as client:
        client.beta.messages.tool_runner(
            tools=[MemoryTool(memory, user="minh")], **ASK
        ).until_done()
    check_the_script_ran(memory, claude.requests)


async def test_so_does_the_asynchronous_runner(memory, claude):
    tool = AsyncMemoryTool(MemoryTool(memory, user="minh"))
    async with anthropic.AsyncAnthropic(**claude.options) as client:
        await client.beta.messages.tool_runner(tools=[tool], **ASK).until_done()
    check_the_script_ran(memory, claude.requests)


def test_the_tool_sees_no_page_but_its_owners(memory):
    shared = memory.write_page("policy.md", "shared", shared=True)
    theirs = memory.write_page("diary.md", "Lan's", user="lan")
    tool = MemoryTool(memory, user="minh")
    assert tool.call({"command": "view", "path": "/memories"}).endswith("0.0K\t/memories")
    for name in ("policy.md", "diary.md", shared.id, theirs.id):
        for command in ("view", "delete"):
            with pytest.raises(ToolError, match="does not exist"):
                tool.call({"command": command, "path": f"/memories/{name}"})
    tool.call({"command": "create", "path": "/memories/policy.md", "file_text": "mine"})
    assert [page.text for page in memory.pages()] == ["shared"]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ({"command": "view", "path": "/memoriesX/a"}, "must start with"),
        ({"command": "view", "path": TEA, "view_range": [9, 10]}, "view_range"),
        ({"command": "view"}, "not valid"),
        ({"command": "format", "path": TEA}, "not valid"),
        ({"command": "create", "path": "/memories/%2e%2e/a", "file_text": ""}, "refused"),
        ({"command": "create", "path": "/memories/likes", "file_text": ""}, "is a directory"),
        ({"command": "create", "path": f"{TEA}/a", "file_text": ""}, "is a file"),
        ({"command": "str_replace", "path": TEA, "old_str": "tea", "new_str": ""}, "2 times"),
        ({"command": "insert", "path": TEA, "insert_line": -1, "insert_text": ""}, r"\[0, 1\]"),
        ({"command": "delete", "path": "/memories"}, "itself"),
        ({"command": "rename", "old_path": TEA, "new_path": "/tmp/a"}, "must start with"),
        ({"command": "rename", "old_path": TEA, "new_path": "/memories/b"}, "already exists"),
        ({"command": "rename", "old_path": "/memories/likes", "new_path": TEA}, "into itself"),
    ],
)
def test_a_bad_command_is_explained_and_changes_nothing(memory, command, reason):
    written = [memory.write_page(name, "tea, tea", user="minh") for name in ("b", "likes/tea.md")]
    with pytest.raises(ToolError, match=reason):
        MemoryTool(memory, user="minh").call(command)
    assert [p.version for p in memory.pages(user="minh")] == [p.version for p in written]


def test_an_agent_cannot_overwrite_an_edit_that_it_has_not_seen(memory):
    ours, theirs = MemoryTool(memory, shared=True), MemoryTool(memory, shared=True)
    ours.call({"command": "create", "path": TEA, "file_text": "one\ntwo\n"})
    theirs.call({"command": "insert", "path": TEA, "insert_line": 0, "insert_text": "zero"})
    ours.call({"command": "str_replace", "path": TEA, "old_str": "two", "new_str": "2"})
    assert memory.pages()[0].text == "zero\none\n2\n"
    for stale in (
        {"command": "create", "path": TEA, "file_text": "anew"},
        {"command": "insert", "path": TEA, "insert_line": 1, "insert_text": "and a half"},
    ):
        with pytest.raises(ToolError, match="View it first"):
            ours.call(stale)
    ours.call({"command": "view", "path": TEA})
    ours.call({"command": "create", "path": TEA, "file_text": "anew"})
    assert memory.pages()[0].text == "anew"
