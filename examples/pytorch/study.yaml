# pip install torch scikit-learn
# graspd run examples/pytorch/study.yaml
name: pytorch
objective: {metric: val_loss, goal: minimize}
max_trials: 30
early_stopping: asha
space:
  lr:        {type: float, low: 1e-4, high: 0.3, log: true, default: 1e-3}
  optimizer: {type: choice, values: [sgd, adamw], default: adamw}
  momentum:  {type: float, low: 0, high: 0.99, default: 0.9, when: {optimizer: sgd}}
  channels:  {type: int, low: 8, high: 64, log: true, default: 16}
  dropout:   {type: float, low: 0, high: 0.6, step: 0.1, default: 0.1}
  batch:     {type: ordinal, values: [32, 64, 128], default: 64}
run:
  command: "{python} train.py {args} --seed={trial.seed} --out={trial.dir}"
  metrics: [accuracy]
  timeout: 10m
