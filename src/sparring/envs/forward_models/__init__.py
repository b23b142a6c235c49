"""Forward models, which step many copied states of a turn-based game at once. A search runs on one."""
