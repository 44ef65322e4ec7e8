defaults:
  - shared/replay@_here_
  - _self_

_target_: cl_lightning.learners.DERpp
alpha: ${tuned:0.5}
beta: ${tuned:0.5}

_tuned_:
  # The authors' values for 500 exemplars.
  split_mnist: {lr: 0.03, alpha: 1.0}
  permuted_mnist: {lr: 0.2, alpha: 1.0}
  split_cifar10: {lr: 0.03, alpha: 0.2}
