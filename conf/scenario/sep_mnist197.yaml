# A subclass is separated from the first label.
defaults:
  - custom
  - _self_

source: mnist
tasks:
  - {1: 0, 7: 0}
  - {9: 1, 7: 1}
