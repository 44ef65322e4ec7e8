# @package _global_
# Table 4 of the VAE ensemble's paper: the method against GDM and CloGAN.
# The paper scores every task against the final labels of all subclasses.
evaluator:
  labels: final
  concepts: all

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: add_mnist021,exp_mnist021,inc_mnist021,sep_mnist021,discr_mnist021,add_mnist197,exp_mnist197,inc_mnist197,sep_mnist197,discr_mnist197,add_cifar021,exp_cifar021,inc_cifar021,sep_cifar021,discr_cifar021,add_cifar197,exp_cifar197,inc_cifar197,sep_cifar197,discr_cifar197
      learner: ensgendel,gdm,clogan
      seed: 0,1,2,3,4
