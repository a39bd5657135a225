"""What every service process needs: logs, probes, retries, and a view that follows the log."""
