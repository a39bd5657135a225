"""Which pods should be evicted first, and which cannot be evicted now."""
