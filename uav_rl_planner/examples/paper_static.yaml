# The D3QN paper's 60 km scene, with the three fixed zones of its Table 2.
# The paper gives no height, speed or clearance.
area: {min: [0, 0], max: [60000, 60000]}
start: [5000, 8000, 100]
goals: [[52000, 52000, 100]]
goal_radius: 4000
clearance: 50
vehicle: {speed: 40}
threats:
  - {type: zone, center: [20000, 22000], radius: 6000, inner_radius: 5000}
  - {type: zone, center: [30000, 40000], radius: 10000, inner_radius: 9000}
  - {type: zone, center: [40000, 18000], radius: 8000, inner_radius: 7000}
