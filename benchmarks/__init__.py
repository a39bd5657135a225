"""Everything that docs/performance.md reports: `python -m benchmarks --help`."""
