from tests.fuzz.samples import ID

FILTERS = {"id": ID, "sender": "codex", "reply_to": ID, "conversation": "talk", "mailbox": "console"}
ARGUMENTS = {
    "send": {"to": "console", "body": "hello", "conversation": "talk", "reply_to": "", "wake": True, "id": ID},
    "sent": {"id": ID, "limit": 5},
    "inbox": {"wait": 5, "limit": 5, "after": 0, **FILTERS},
    "mark_read": {"ids": [ID], "mailbox": "console"},
    "unread": {},
}
