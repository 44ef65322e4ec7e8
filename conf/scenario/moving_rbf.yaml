# Fifty clusters of five classes move steadily.
defaults:
  - sea
  - _self_

source: rbf
drift: incremental
symmetric_noise: 0.0
