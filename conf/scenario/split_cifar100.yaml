defaults:
  - shared/split@_here_
  - _self_

source: cifar100
classes_per_task: 5
