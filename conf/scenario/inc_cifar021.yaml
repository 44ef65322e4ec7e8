# The first label comes to include a subclass of the second.
defaults:
  - custom
  - _self_

source: cifar10
tasks:
  - {airplane: 0, automobile: 1}
  - {bird: 1, automobile: 0}
