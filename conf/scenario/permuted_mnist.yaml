# Each task is all of MNIST, with the pixels in another order. The defaults are those of Buzzega et al. (2020).
defaults:
  - shared/stream@_here_
  - _self_

_target_: cl_lightning.scenarios.PermutedScenario
_family_: permuted
source: mnist
download: true
num_tasks: 20  # the number of permutations
paradigm: domain
batch_size: 128
