# ensgen without rehearsal.
defaults:
  - ensgen
  - _self_

wrap_samples: 0
