name: pareto
objective: [val_loss, weights]
max_trials: 30
space:
  lr:     {type: float, low: 1e-3, high: 3, log: true, default: 1e-2}
  units:  {type: int, low: 2, high: 128, log: true, default: 32}
  layers: {type: int, low: 1, high: 3, default: 1}
run:
  function: train:objective
