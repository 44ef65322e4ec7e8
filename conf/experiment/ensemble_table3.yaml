# @package _global_
# Table 3 of the VAE ensemble's paper: the method and its two ablations.
# The paper scores every task against the final labels of all subclasses.
evaluator:
  labels: final
  concepts: all

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: add_gauss,exp_gauss,inc_gauss,sep_gauss,add_mnist021,exp_mnist021,inc_mnist021,sep_mnist021,add_mnist197,exp_mnist197,inc_mnist197,sep_mnist197
      learner: ensgendel,ensgen,ens
      seed: 0,1,2,3,4
