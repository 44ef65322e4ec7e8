# The first label comes to include a subclass of the second.
defaults:
  - custom
  - _self_

source: cifar10
tasks:
  - {automobile: 0, horse: 1}
  - {truck: 1, horse: 0}
