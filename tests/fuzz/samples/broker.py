from tests.fuzz.samples import ID

ARGUMENTS = {
    "status": {},
    "stop": {},
    "dashboard": {},
    "cancel": {"id": ID},
    "clean": {"older_than_days": 1, "inbox": True, "apply": True, "mailbox": "gone"},
}
