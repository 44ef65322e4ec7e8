# The plane between two classes turns steadily.
defaults:
  - sea
  - _self_

source: hyperplane
drift: incremental
symmetric_noise: 0.05
