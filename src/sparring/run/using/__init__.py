"""Strategies put to use: exported, recorded or served."""
