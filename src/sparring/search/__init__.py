"""Search algorithms. They run on a game's forward model, and know policies only as functions that predict."""
