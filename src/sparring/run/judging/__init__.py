"""Finished strategies, played and measured."""
