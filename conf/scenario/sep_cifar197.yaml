# A subclass is separated from the first label.
defaults:
  - custom
  - _self_

source: cifar10
tasks:
  - {automobile: 0, horse: 0}
  - {truck: 1, horse: 1}
