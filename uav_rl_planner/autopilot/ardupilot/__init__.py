"""ArduPilot: how ArduCopter 4.7 stores and flies a mission."""
