"""Follows each move, and each group of moves, from the intent to the outcome."""
