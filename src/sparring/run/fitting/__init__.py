"""Fitting settings to their game, before anything is trained."""
