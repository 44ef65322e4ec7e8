# @package _global_
# CoPE's accuracy against the number of exemplars. grid.point picks one of each source's six sizes.
# The CIFAR-100 sizes are ours: the slides do not give them.
grid:
  point: a
  mnist: {a: 100, b: 200, c: 500, d: 1000, e: 1500, f: 2000}
  cifar10: {a: 100, b: 200, c: 500, d: 1000, e: 1500, f: 2000}
  cifar100: {a: 500, b: 1000, c: 2000, d: 3000, e: 4000, f: 5000}
learner:
  memory_size: ${grid.${scenario.source}.${grid.point}}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: split_mnist,split_cifar10,split_cifar100
      learner: cope,reservoir,cope_ce,mir,icarl,gem,gss
      grid.point: a,b,c,d,e,f
      seed: 0,1,2,3,4
