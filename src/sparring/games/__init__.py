"""Pure game theory, on payoff tables and sequence forms. Nothing here imports the rest of the project."""
