# The shipped scheduler. training/settings.py and training/schedule_task.py describe each key.
seed: 0
hidden: [128, 128, 64]
discount: 1.0
prioritised: false
heuristic_exploration: false
environments: 16
batch_size: 256
evaluations: 6
scenes: 8000
round_reward: 0.3
validation_scenes: 600
stages:
  - name: scheduling
    episodes: 48000
    learning_rate: 0.0005
    final_learning_rate: 0.00002
    warm_up_episodes: 2000
    anneal_episodes: 25000
    first_epsilon: 1.0
    last_epsilon: 0.2
    target_rate: 0.02
    replay_capacity: 250000
