# @package _global_
# CoPE's imbalanced streams S(Ti). grid.point picks one of each source's five long tasks.
grid:
  point: 0
  mnist: [1, 2, 3, 4, 5]
  cifar10: [1, 2, 3, 4, 5]
  cifar100: [1, 5, 10, 15, 20]
scenario:
  long_task: ${grid.${scenario.source}.${grid.point}}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: imbalanced_mnist,imbalanced_cifar10,imbalanced_cifar100
      learner: cope,reservoir,cope_ce,mir,gss
      grid.point: 0,1,2,3,4
      seed: 0,1,2,3,4
