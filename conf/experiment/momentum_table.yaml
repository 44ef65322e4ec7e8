# @package _global_
# CoPE's accuracy against the prototypes' momentum.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: split_mnist,split_cifar10,split_cifar100
      learner.momentum: 0.1,0.9,0.95,0.99
      seed: 0,1,2,3,4
