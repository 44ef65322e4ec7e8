# @package _global_
# CoPE's imbalanced streams S(Ti). grid.point picks one of each source's five long tasks.
grid:
  point: a
  mnist: {a: 1, b: 2, c: 3, d: 4, e: 5}
  cifar10: {a: 1, b: 2, c: 3, d: 4, e: 5}
  cifar100: {a: 1, b: 5, c: 10, d: 15, e: 20}
scenario:
  long_task: ${grid.${scenario.source}.${grid.point}}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: imbalanced_mnist,imbalanced_cifar10,imbalanced_cifar100
      learner: cope,reservoir,cope_ce,mir,gss
      grid.point: a,b,c,d,e
      seed: 0,1,2,3,4
