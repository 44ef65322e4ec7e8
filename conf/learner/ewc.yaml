defaults:
  - shared/network@_here_
  - _self_

_target_: cl_lightning.learners.EWC
strength: ${tuned:1.0}
gamma: ${tuned:1.0}
fisher_samples: ${tuned:1000}

_tuned_:
  permuted_mnist: {strength: 3.0, gamma: 0.9}  # the best of five settings on validation data
