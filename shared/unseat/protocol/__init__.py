"""What the services tell each other, and store."""
