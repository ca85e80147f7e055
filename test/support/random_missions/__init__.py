"""Random missions, flown on real autopilots and compared with the audit."""
