defaults:
  - shared/replay@_here_
  - _self_

_target_: cl_lightning.learners.MIR
candidates: ${tuned:50}
earlier_tasks_only: false

_tuned_:
  # The default of MIR's authors.
  cifar10: {lr: 0.1}
  cifar100: {lr: 0.1}
