# A threshold on the sum of two features jumps three times.
defaults:
  - shared/stream@_here_
  - _self_
  - override /learner@_global_.learner: ledger

_target_: cl_lightning.scenarios.GeneratedScenario
_family_: table
paradigm: data
shuffle: false
source: sea
drift: abrupt
length: 10000
concepts: 4
symmetric_noise: 0.1
