"""The checks that an intent must pass before its pod is evicted."""
