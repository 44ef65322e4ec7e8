defaults:
  - shared/memory@_here_
  - _self_

_target_: cl_lightning.learners.AGEM
reference_batch_size: ${tuned:128}

_tuned_:
  split_mnist: {lr: 0.1}  # as in Buzzega et al. (2020)
