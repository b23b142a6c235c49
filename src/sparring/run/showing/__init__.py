"""Games for a person to watch or play."""
