defaults:
  - shared/network@_here_
  - _self_

_target_: cl_lightning.learners.Finetune

_tuned_:
  permuted_mnist: {lr: 0.2}  # as in Buzzega et al. (2020)
