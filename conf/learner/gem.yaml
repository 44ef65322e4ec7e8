defaults:
  - shared/memory@_here_
  - _self_

_target_: cl_lightning.learners.GEM
expected_tasks: ${tuned:1}
margin: ${tuned:0.5}

_tuned_:
  # The values of CoPE's authors, as are the defaults.
  split: {expected_tasks: 5}
  imbalanced: {expected_tasks: 5}
  cifar10: {lr: 0.005}
  cifar100: {iterations: 5, expected_tasks: 20}
