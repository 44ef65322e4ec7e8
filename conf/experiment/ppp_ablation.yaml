# @package _global_
# The PPP loss with and without pseudo-prototypes.
# Add learner.attractor=false or learner.repellor=false to take out a whole term.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: split_mnist
      learner.pseudo_prototypes: true,false
      seed: 0,1,2,3,4
