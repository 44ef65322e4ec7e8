# @package _global_
# ensgendel's CIFAR cells of Table 4, run as its authors' code runs them: test images are normalised with
# their batch, and a class has about 100 training images.
defaults:
  - override /learner: ensgendel
  - override /scenario: add_cifar021

learner:
  norm: batch
  logit_weight: 100.0
  prediction_weight: 1.0
  lr: 0.001
  rounds: 3
  max_epochs: 20
scenario:
  samples_per_subclass: 100
evaluator:
  labels: final
  concepts: all

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: add_cifar021,exp_cifar021,inc_cifar021,sep_cifar021,discr_cifar021,add_cifar197,exp_cifar197,inc_cifar197,sep_cifar197,discr_cifar197
      seed: 0,1,2,3,4
