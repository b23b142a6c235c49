"""Game trees: walking a simulator into one, checking it against real play, caching it, and stepping it."""
