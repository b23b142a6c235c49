"""Commands that reproduce the figures in docs/performance.md. Run them from the repository root."""
