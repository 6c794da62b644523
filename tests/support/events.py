"""Small events for tests."""


def said(text, user="minh", thread=None, **fields):
    thread = thread or f"thread-of-{user}"
    return {"role": "user", "text": text, "user": user, "thread": thread, **fields}


def task(goal, tools, success=True, user="minh", name="task-1", **fields):
    events = [{"type": "task_started", "text": goal}]
    for number, tool in enumerate(tools):
        data = {"tool": tool, "call_id": f"call-{number}"}
        events += [
            {"type": "tool_call", "data": data | {"arguments": {"about": goal}}},
            {"type": "tool_result", "data": data | {"result": "done"}},
        ]
    events.append({"type": "task_finished", "data": {"success": success}})
    place = {"user": user, "thread": name, "task": name, **fields}
    return [{"id": f"{name}-{number}", **event, **place} for number, event in enumerate(events)]


def texts(items):
    return [item.text for item in items]


def ids(items):
    return [item.id for item in items]
