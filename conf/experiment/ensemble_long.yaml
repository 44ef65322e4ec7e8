# @package _global_
# The long scenarios of the VAE ensemble's paper (figures 7 to 9).
# The paper scores every task against the final labels of all subclasses.
evaluator:
  labels: final
  concepts: all

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: add5_mnist,exp5_mnist,sep5_mnist,inc4_mnist,add5_cifar,exp5_cifar,sep5_cifar,inc4_cifar
      learner: ensgendel,ensgen,ens,gdm,clogan
      seed: 0,1,2,3,4
