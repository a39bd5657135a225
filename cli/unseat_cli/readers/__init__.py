"""Reads clusters, Leases and NATS's history for the commands."""
