"""The real Claude Code, Codex and opencode against a scripted model. `make test-agents` runs these."""
