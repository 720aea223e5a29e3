SESSION = {"agent": "codex", "agent_pid": 2, "session_id": "session"}
ARGUMENTS = {
    "peers": {},
    "join": {"cwd": "/work/app", "pid": 1, "name": "app", "job_of": "parent", **SESSION},
    "describe": {"session_id": "session", "wake_available": True, "activity": "idle"},
    "await_wake": {"wait": 5},
    "hook": {"activity": "idle", **SESSION},
    "announced": SESSION,
    "interrupted": SESSION,
    "approval": {"awaited": True, **SESSION},
}
