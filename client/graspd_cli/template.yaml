# yaml-language-server: $schema=graspd.schema.json
#
# Only `name` and `space` are required. Remove the # before a setting to switch it on.
name: study

# What to improve. Your script prints it, as in `loss=0.31`. The goal is minimize or maximize.
objective: {metric: loss, goal: minimize}

# How many trials to run. To go on later, raise it and run again.
max_trials: 50

# What to search. If parameters have a `default`, the first trial runs those values as a baseline.
space:
  lr: {type: float, low: 1e-5, high: 1e-1, log: true}
  layers: {type: int, low: 1, high: 4}
  batch: {type: ordinal, values: [32, 64, 128]}  # in order, so neighbours are alike
  optimizer: {type: choice, values: [sgd, adam]}  # in no order
  # dropout: {type: float, low: 0, high: 0.6, step: 0.1, default: 0.1}
  # momentum: {type: float, low: 0, high: 0.99, when: {optimizer: [sgd]}}

# What each trial runs, with no shell. {args} becomes --lr=0.003 --layers=2 and so on.
run:
  command: python train.py {args}
  # timeout: 2h

# The sampler is auto, grasp, tpe, gp, random or grid. A seed makes its suggestions repeatable.
# sampler: auto
# seed: 1

# The first of these to fire ends the study before its budget does.
# stop: {after: 8h, target: 0.01, patience: 40}

# At most this many trials run at once.
# max_parallel: 8

# Params that break a rule are never tried.
# require: ["batch * layers <= 256"]

# A trial that breaks a bound on one of its metrics cannot be the best.
# constraints: ["latency_ms <= 20"]

# Ends poor trials early, if the script prints the objective as it goes.
# early_stopping: asha
