# @package _global_
# Optuna searches the ensemble's theta and epsilon_0 for the best validation accuracy. Needs the optuna extra.
defaults:
  - override /learner: ensgendel
  - override /scenario: sep_mnist021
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
      learner.theta: tag(log,interval(0.01,0.5))
      learner.epsilon_0: tag(log,interval(0.1,8.0))
