# @package _global_
# CoPE's accuracy against the number of exemplars. grid.point picks one of each source's six sizes.
# The CIFAR-100 sizes are ours: the slides do not give them.
grid:
  point: 0
  mnist: [100, 200, 500, 1000, 1500, 2000]
  cifar10: [100, 200, 500, 1000, 1500, 2000]
  cifar100: [500, 1000, 2000, 3000, 4000, 5000]
learner:
  memory_size: ${grid.${scenario.source}.${grid.point}}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: split_mnist,split_cifar10,split_cifar100
      learner: cope,reservoir,cope_ce,mir,icarl,gem,gss
      grid.point: 0,1,2,3,4,5
      seed: 0,1,2,3,4
