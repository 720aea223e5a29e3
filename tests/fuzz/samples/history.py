PAGE = {"before": 9, "after": 0, "limit": 5}
ARGUMENTS = {
    "history": {"conversation": "talk", "peer": "desk/codex", "search": 'hello "big world" 漢字*', "id": "", **PAGE},
    "conversation": {"id": "talk", **PAGE},
    "conversations": {"before": 9, "limit": 5, "transfers": False, "unread": True},
    "mark_all_read": {"conversation": "talk", "through": 9},
}
