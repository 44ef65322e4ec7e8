# Any table in its own order, tested and then trained on.
defaults:
  - table
  - _self_
  - override /learner@_global_.learner: ledger

_target_: cl_lightning.scenarios.StreamScenario
paradigm: data
shuffle: false
holdout: 0.0
drifts: []
