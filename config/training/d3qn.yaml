# The shipped D3QN. training/settings.py describes each key.
seed: 0
hidden: [128, 128]
discount: 0.98
environments: 256
batch_size: 512
priority_exponent: 0.5
importance_exponent: 0.5
layouts: {open: 0.78, polygons: 0.1, dense: 0.06, trap: 0.06}
validation_scenes: 5000
evaluations: 12
stages:
  - name: static
    motion: static
    scenes: 10000
    episodes: 80000
    learning_rate: 0.001
    warm_up_episodes: 2000
    anneal_episodes: 30000
    first_epsilon: 1.0
    last_epsilon: 0.05
    target_rate: 0.02
    replay_capacity: 250000
  - name: moving
    motion: steady
    scenes: 150000
    episodes: 560000
    learning_rate: 0.0007
    final_learning_rate: 0.00001
    anneal_episodes: 400000
    first_epsilon: 0.08
    last_epsilon: 0.02
    target_rate: 0.02
    replay_capacity: 250000
