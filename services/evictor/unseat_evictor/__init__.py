"""Checks each intent, paces the evictions, and follows each move to its outcome."""
