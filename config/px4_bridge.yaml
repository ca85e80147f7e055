# px4_bridge_node's parameters, at their defaults. An action is return, land, rtl or none.
/**/px4_bridge_node:
  ros__parameters:
    # MAVSDK connection URL; also udpout://, tcpout://HOST:PORT or serial:///dev/ttyUSB0:921600.
    url: udpin://127.0.0.1:14540
    system_id: 1                # MAVLink system id of the autopilot (PX4's MAV_SYS_ID), 1 to 255.
    scenario: ""                # The planner's scenario. If it has no origin, `origin` is awaited.
    zones: ""                   # Comma-separated zone files.
    dem: ""                     # Elevation files or directories, `download`, or `flat`.
    allow: ""                   # Comma-separated names of zones that may be entered.
    frame: map                  # Frame id of every message.
    take_off: false             # Arm, climb to the height of the scenario's start, and engage.
    land_on_arrival: false      # Land at the last goal.
    max_hold: 300.0             # Time (s) of holding, or hovering at the goal, before the action.
    long_hold_action: return    # Action after `max_hold`.
    battery_reserve: 20.0       # Charge (%) that must remain after the route and the return home.
    low_battery_action: return  # Action if `battery_reserve` would not remain.
    return_height: 30.0         # Height (m) above home or the rally point at which a return ends.
    home_tolerance: 15.0        # Maximum height difference (m) between home and the ground.
    # Hold for ADS-B aircraft at a similar altitude that report no position.
    hold_for_unlocated_traffic: true
    # Directory for saved missions; empty for ~/.ros/uav_rl_planner/system_ID.
    mission_folder: ""
