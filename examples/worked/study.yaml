# graspd run examples/worked/study.yaml
name: worked
sampler: grasp
max_trials: 150
space:
  x: {type: float, low: -10, high: 10}
  y: {type: float, low: -10, high: 10}
run:
  function: objective:objective
