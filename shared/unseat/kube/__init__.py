"""The Kubernetes API. Only the watcher, the evictor and a live `plan` import this: it is slow to load."""
