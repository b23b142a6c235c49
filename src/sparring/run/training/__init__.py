"""A run from opening to closing: its checkpoints, its signals, and what it says."""
