# graspd run examples/digits/study.yaml --workers 2
name: digits
objective: {metric: val_loss, goal: minimize}
sampler: auto
max_trials: 50
space:
  preprocess: {type: choice, values: [none, pca, whiten], default: none}
  components: {type: int, low: 8, high: 60, default: 32, when: {preprocess: [pca, whiten]}}
  pretrain:   {type: choice, values: [false, true], default: false}
  rbm_units:  {type: int, low: 32, high: 256, log: true, default: 64, when: {pretrain: true}}
  rbm_lr:     {type: float, low: 0.005, high: 0.3, log: true, default: 0.05, when: {pretrain: true}}
  layers:     {type: int, low: 1, high: 3, default: 1}
  units1:     {type: int, low: 16, high: 256, log: true, default: 32}
  units2:     {type: int, low: 16, high: 256, log: true, default: 32, when: {layers: [2, 3]}}
  units3:     {type: int, low: 16, high: 256, log: true, default: 32, when: {layers: 3}}
  activation: {type: choice, values: [relu, tanh], default: relu}
  lr:         {type: float, low: 1e-4, high: 1e-1, log: true, default: 1e-3}
  l2:         {type: float, low: 1e-6, high: 1, log: true, default: 1e-4}
run:
  command: "{python} train.py {args} --seed={trial.seed}"
  booleans: switch      # --pretrain is a store_true flag
  dashes: true          # rbm_units is --rbm-units
  metrics: [accuracy]
  timeout: 5m
