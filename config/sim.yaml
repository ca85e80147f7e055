# sim_node's parameters, with their default values. The scenario defines the vehicle and its sensor.
/**/sim_node:
  ros__parameters:
    scenario: field    # Scenario file or example to fly.
    zones: ""          # Comma-separated zone files.
    dem: ""            # Elevation files or directories, `download`, or `flat`.
    allow: ""          # Comma-separated names of zones that may be entered.
    frame: map         # The frame_id of every message.
    seed: 0            # Seed of the simulated noise (an integer, 0 or more).
    speed_factor: 1.0  # Maximum ratio of simulated to real time (s/s); 0 for no limit.
    result_file: ""    # JSON file for the flight's result. If it is set, the node exits after the flight.
