"""Formats results for people."""
