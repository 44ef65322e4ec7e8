# The control: two subclasses, told apart in one task.
defaults:
  - custom
  - _self_

source: cifar10
tasks:
  - {automobile: 0, horse: 1}
