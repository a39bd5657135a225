"""The commands that run services: `watcher`, `planner`, `evictor` and `run`."""
