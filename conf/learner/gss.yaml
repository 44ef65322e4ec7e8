defaults:
  - shared/replay@_here_
  - _self_

_target_: cl_lightning.learners.GSS
reference_batches: ${tuned:10}

_tuned_:
  # The value of CoPE's authors, as are the defaults.
  cifar100: {iterations: 5}
