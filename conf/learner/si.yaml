defaults:
  - shared/network@_here_
  - _self_

_target_: cl_lightning.learners.SI
strength: ${tuned:0.5}
xi: ${tuned:1.0}
