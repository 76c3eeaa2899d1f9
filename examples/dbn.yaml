# The search space of Bergstra et al. (2011), "Algorithms for Hyper-Parameter Optimization", with a made-up loss.
# The paper counts 32 parameters. Here the L2 penalty, "0 or log-uniform", takes two entries, so there are 33.
#
#     graspd run examples/dbn.yaml --workers 5

name: dbn
max_trials: 200
space:
  preprocessing: {type: choice, values: [raw, zca]}
  zca_energy: {type: float, low: 0.5, high: 1, when: {preprocessing: [zca]}}
  seed: {type: choice, values: [0, 1, 2, 3, 4]}
  lr: {type: float, low: 0.001, high: 10, log: true}
  anneal: {type: int, low: 100, high: 10000, log: true}
  penalty: {type: choice, values: [none, l2]}
  l2: {type: float, low: 1.0e-7, high: 1.0e-4, log: true, when: {penalty: [l2]}}
  layers: {type: choice, values: [1, 2, 3]}
  batch_size: {type: choice, values: [20, 100]}

  layer1.units: {type: int, low: 128, high: 4096, log: true}
  layer1.init: {type: choice, values: [uniform, normal]}
  layer1.rule: {type: choice, values: [A, B]}
  layer1.coefficient: {type: float, low: 0.2, high: 2, when: {layer1.rule: [A]}}
  layer1.cd_epochs: {type: int, low: 1, high: 10000, log: true}
  layer1.cd_lr: {type: float, low: 1.0e-4, high: 1, log: true}
  layer1.cd_anneal: {type: int, low: 10, high: 10000, log: true}
  layer1.cd_sample: {type: choice, values: [true, false]}

  layer2.units: {type: int, low: 128, high: 4096, log: true, when: {layers: [2, 3]}}
  layer2.init: {type: choice, values: [uniform, normal], when: {layers: [2, 3]}}
  layer2.rule: {type: choice, values: [A, B], when: {layers: [2, 3]}}
  layer2.coefficient: {type: float, low: 0.2, high: 2, when: {layer2.rule: [A]}}
  layer2.cd_epochs: {type: int, low: 1, high: 10000, log: true, when: {layers: [2, 3]}}
  layer2.cd_lr: {type: float, low: 1.0e-4, high: 1, log: true, when: {layers: [2, 3]}}
  layer2.cd_anneal: {type: int, low: 10, high: 10000, log: true, when: {layers: [2, 3]}}
  layer2.cd_sample: {type: choice, values: [true, false], when: {layers: [2, 3]}}

  layer3.units: {type: int, low: 128, high: 4096, log: true, when: {layers: [3]}}
  layer3.init: {type: choice, values: [uniform, normal], when: {layers: [3]}}
  layer3.rule: {type: choice, values: [A, B], when: {layers: [3]}}
  layer3.coefficient: {type: float, low: 0.2, high: 2, when: {layer3.rule: [A]}}
  layer3.cd_epochs: {type: int, low: 1, high: 10000, log: true, when: {layers: [3]}}
  layer3.cd_lr: {type: float, low: 1.0e-4, high: 1, log: true, when: {layers: [3]}}
  layer3.cd_anneal: {type: int, low: 10, high: 10000, log: true, when: {layers: [3]}}
  layer3.cd_sample: {type: choice, values: [true, false], when: {layers: [3]}}

run: {function: dbn:loss}
