"""The driver, and the parts of a round."""
