"""Everything that talks to the API server, NATS, the log or Prometheus."""
