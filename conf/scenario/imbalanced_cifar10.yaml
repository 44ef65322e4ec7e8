defaults:
  - split_cifar10
  - _self_

_target_: cl_lightning.scenarios.ImbalancedScenario
_family_: imbalanced
long_task: 1
long_size: 4000
short_size: 400
