# The first label expands by a new subclass.
defaults:
  - custom
  - _self_

source: cifar10
tasks:
  - {airplane: 0}
  - {bird: 1, automobile: 0}
