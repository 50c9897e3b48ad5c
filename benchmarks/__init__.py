"""Speed and search quality, side by side with the peers: `python -m benchmarks`."""
