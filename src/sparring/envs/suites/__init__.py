"""Environments by name. Each suite has `names()` and `open_env(name, options)`."""
