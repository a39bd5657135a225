"""Decides what the evictor does next, without I/O."""
