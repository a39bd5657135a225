"""The in-memory copy of the cluster, with its indexes."""
