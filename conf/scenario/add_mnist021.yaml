# A second label is added.
defaults:
  - custom
  - _self_

source: mnist
tasks:
  - {0: 0}
  - {2: 1}
