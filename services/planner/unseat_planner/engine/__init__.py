"""Decides which scopes to evaluate after a change, and which planner does so."""
