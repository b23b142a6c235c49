"""What acts: networks, bots, mixtures of them, and their files."""
