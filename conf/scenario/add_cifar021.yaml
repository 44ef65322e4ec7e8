# A second label is added.
defaults:
  - custom
  - _self_

source: cifar10
tasks:
  - {airplane: 0}
  - {bird: 1}
