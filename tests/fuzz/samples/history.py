ARGUMENTS = {"conversations": {}, "conversation": {"id": "talk"}}
