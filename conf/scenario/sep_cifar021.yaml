# A subclass is separated from the first label.
defaults:
  - custom
  - _self_

source: cifar10
tasks:
  - {airplane: 0, automobile: 0}
  - {bird: 1, automobile: 1}
