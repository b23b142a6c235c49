"""Settings: read from wherever they are written, laid over each other, and checked."""
