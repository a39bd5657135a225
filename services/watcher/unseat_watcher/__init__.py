"""Lists and watches the cluster, and publishes its changes and snapshots."""
