"""Writes a marker into every kind of record that can hold a user's content."""

from tests.support.events import said, task


def plant(site, memory, user, marker):
    thread = f"thread-of-{user}"
    memory.append(
        [
            said(f"My locker code is {marker}. I live in {marker}.", user, id="planted"),
            said(f"Noted: {marker}", None, thread, role="assistant"),
            said(f"Send it to {marker}", "sender", "shipping", about=[user]),
            *task(f"Open locker {marker}", ["unlock"], user=user, name=f"task-of-{user}"),
        ]
    )
    memory.remember(f"Code was {marker}", user=user, key="code")
    memory.remember(f"Code is still {marker}", user=user, key="code")
    for version in range(2):
        memory.put_state(thread, {"code": marker, "version": version}, user=user)
    memory.write_page("locker", f"# Locker\n\nThe code is {marker}.", user=user)
    site.publish(
        "inbox",
        [
            (None, said(f"Through the inbox: {marker}", user)),
            (None, said(f"Refused: {marker}", user, time="some day")),
            (None, f'{{"user": "{user}", "text": "cut short {marker}'),
        ],
    )
    memory.sync(timeout=200)
    assert memory.messages(thread)  # which also puts the thread in Redis
    assert memory.get_state(thread)
