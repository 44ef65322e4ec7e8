defaults:
  - shared/network@_here_
  - _self_

_target_: cl_lightning.learners.LwF
temperature: ${tuned:2.0}
distillation: ${tuned:null}
