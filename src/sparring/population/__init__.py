"""What a run has kept: immutable snapshots, the ledger of their matches, and what follows from it."""
