# @package _global_
# The PPP loss with and without its pseudo-prototypes and its repellor. The published ablation drops both.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: split_mnist
      learner.pseudo_prototypes: true,false
      learner.repellor: true,false
      seed: 0,1,2,3,4
