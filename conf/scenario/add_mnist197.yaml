# A second label is added.
defaults:
  - custom
  - _self_

source: mnist
tasks:
  - {1: 0}
  - {9: 1}
