"""Follows the log, evaluates the scopes that a change can affect, and publishes plans."""
