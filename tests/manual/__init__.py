"""Running the examples in the README and the manual. docs/tested.md says what stands in for what."""
