# @package _global_
# Optuna searches CoPE's prototype momentum for the best validation accuracy. Needs the optuna extra.
defaults:
  - override /learner: cope
  - override /scenario: split_mnist
  - override /hydra/sweeper: optuna

scenario:
  validation: 0.1
evaluator:
  split: validation

hydra:
  mode: MULTIRUN
  sweeper:
    n_trials: 20
    sampler:
      seed: 0
    params:
      learner.momentum: interval(0.5,0.999)
