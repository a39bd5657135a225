"""Chooses which pods to evict for a strategy's violations."""
