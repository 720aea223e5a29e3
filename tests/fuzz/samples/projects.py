from tests.fuzz.samples import ID

ARGUMENTS = {"held_sends": {"to": "laptop/app", "project": "0123456789abcdef", "transfers": [ID]}}
