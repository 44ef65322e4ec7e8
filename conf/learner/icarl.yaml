defaults:
  - shared/memory@_here_
  - _self_

_target_: cl_lightning.learners.ICaRL
distillation: ${tuned:1.0}
pool_size: 20000

_tuned_:
  # The values of CoPE's authors, as are the defaults.
  cifar100: {lr: 0.01, iterations: 5}
