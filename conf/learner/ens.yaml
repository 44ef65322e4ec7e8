# ensgen without rehearsal.
defaults:
  - ensgen
  - _self_

wrap_samples: 0

_tuned_:
  cifar10: {wrap_samples: 0}
