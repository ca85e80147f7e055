"""Planners propose routes; the pipeline checks them."""
