defaults:
  - split_mnist
  - _self_

_target_: cl_lightning.scenarios.ImbalancedScenario
_family_: imbalanced
long_task: 1
long_size: 2000
short_size: 200
