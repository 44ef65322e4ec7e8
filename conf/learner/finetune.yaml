defaults:
  - shared/network@_here_
  - _self_

_target_: cl_lightning.learners.Finetune
