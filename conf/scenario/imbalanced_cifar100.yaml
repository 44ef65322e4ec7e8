defaults:
  - split_cifar100
  - _self_

_target_: cl_lightning.scenarios.ImbalancedScenario
_family_: imbalanced
long_task: 1
long_size: 2500
short_size: 1000
