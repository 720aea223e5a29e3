from tests.fuzz.samples import ID

ARGUMENTS = {
    "send_files": {
        "to": "console",
        "paths": ["top"],
        "cwd": "",
        "exclude": ["*.[oa]", "!/b/**"],
        "gitignore": True,
        "message": "note",
        "project": {"name": "app", "summary": "one", "changed": ["a"]},
    },
    "fetch_files": {"source": "laptop/app", "paths": ["a.txt"]},
    "list_files": {"source": "laptop/app", "path": "**/*.txt", "after": "a", "limit": 5},
    "transfers": {},
    "transfer": {"id": ID, "wait": 5},
}
