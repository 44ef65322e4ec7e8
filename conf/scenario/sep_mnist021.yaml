# A subclass is separated from the first label.
defaults:
  - custom
  - _self_

source: mnist
tasks:
  - {0: 0, 1: 0}
  - {2: 1, 1: 1}
