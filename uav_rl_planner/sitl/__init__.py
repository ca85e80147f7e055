"""Run a scenario in a PX4 simulator that the user has built."""
