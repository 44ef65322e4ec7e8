# @package _global_
# Test-then-train on four real streams and two generated ones, with prompt labels and with late ones. Each stream
# ends after 10,000 samples at most. Needs the river extra, and the real streams in data_dir.
scenario:
  prefix: 10000

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2,3,4
      learner: cope,cope_uncover,ledger,river
      scenario: electricity,weather,outdoor,spam,sea,moving_rbf
      scenario.label_delay: 0,100
