# The first label expands by a new subclass.
defaults:
  - custom
  - _self_

source: cifar10
tasks:
  - {automobile: 0}
  - {truck: 1, horse: 0}
