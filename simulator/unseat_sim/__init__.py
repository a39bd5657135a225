"""Runs the planner and the evictor without any server."""
