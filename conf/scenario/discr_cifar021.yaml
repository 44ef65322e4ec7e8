# The control: two subclasses, told apart in one task.
defaults:
  - custom
  - _self_

source: cifar10
tasks:
  - {airplane: 0, automobile: 1}
