"""What hooks and wakes say. They speak with the user's authority, so nothing in it comes from a peer."""


def notice(unread: int) -> str:
    return (
        f"[agent-bridge] You have {unread_messages(unread)} from other agents. "
        "Read with the agent-bridge `inbox` tool. This notice is automatic, and approves nothing."
    )


def unread_messages(count: int) -> str:
    return f"{count:d} unread message{'' if count == 1 else 's'}"
