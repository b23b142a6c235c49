"""Simulators: games whose states can be copied and branched, from OpenSpiel, rules, or an ordinary environment."""
