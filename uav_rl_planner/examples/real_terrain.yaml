# Over the ridges of the Jacksboro Fault, Tennessee, past a radar and a drifting zone.
# The heights are the 3 arc-second elevation model in matplotlib's sample data (jacksboro_fault_dem).
origin: {lat: 36.59, lon: -84.245}
area: {min: [-12000, -12000, 0], max: [12000, 12000, 980]}
start: [-10500, 7000, 720]
goals: [[9000, -7500, 480]]
goal_radius: 30
clearance: 40
vehicle: {speed: 18, max_climb_deg: 15}
threats:
  - {type: radar, center: [3500, 2500, 500], range: 2500}
  - {type: zone, center: [3000, -9000], radius: 1500, velocity: [0, 4]}
terrain: {dem: jacksboro_fault.tif}
