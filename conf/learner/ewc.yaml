defaults:
  - shared/network@_here_
  - _self_

_target_: cl_lightning.learners.EWC
strength: ${tuned:1.0}
gamma: ${tuned:1.0}
fisher_samples: ${tuned:1000}
