"""The evictor's data: its configuration, its records, the planners' plans, and API replies."""
