"""The `agent-bridge` command. Each call pays for its imports, so heavy ones wait until they are needed."""
