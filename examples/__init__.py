"""Extend the package from outside it. docs/extending.md describes each example."""
