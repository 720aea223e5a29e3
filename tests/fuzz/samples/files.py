from tests.fuzz.samples import ID

ARGUMENTS = {
    "send_files": {"to": "console", "paths": ["top"], "cwd": "", "exclude": ["*.[oa]", "!/b/**"], "gitignore": True},
    "fetch_files": {"source": "laptop/app", "paths": ["a.txt"]},
    "transfers": {},
    "transfer": {"id": ID, "wait": 5},
}
