"""The benchmark: `python -m bench --help`. docs/performance.md has the method and the current figures."""
