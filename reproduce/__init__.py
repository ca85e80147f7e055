"""Reproduce both papers: `make reproduce`. docs/papers.md has the results."""
