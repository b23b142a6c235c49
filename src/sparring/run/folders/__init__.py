"""The folders of runs and sweeps: what is in them, and reading it back."""
