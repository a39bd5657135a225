"""The solver for strategies that empty whole nodes. What a node is worth comes from the `PackingStrategy`."""
