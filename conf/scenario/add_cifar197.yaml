# A second label is added.
defaults:
  - custom
  - _self_

source: cifar10
tasks:
  - {automobile: 0}
  - {truck: 1}
