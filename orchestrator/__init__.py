"""Buildbook's coordinator, usable from any Python program. Start with `orchestrator.build.Build`."""
