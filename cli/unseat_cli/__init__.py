"""The `unseat` command: the only place that knows all three services."""
