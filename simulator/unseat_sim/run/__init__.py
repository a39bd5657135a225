"""`unseat simulate`: the planner and the evictor against the model of Kubernetes, and what comes of it."""
