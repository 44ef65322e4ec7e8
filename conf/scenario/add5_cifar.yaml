# Five labels, one a task.
defaults:
  - custom
  - _self_

source: cifar10
tasks:
  - {0: 0}
  - {1: 1}
  - {2: 2}
  - {3: 3}
  - {4: 4}
tracked: 0
