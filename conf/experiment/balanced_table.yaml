# @package _global_
# CoPE's table of balanced streams.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: split_mnist,split_cifar10,split_cifar100
      learner: cope,reservoir,cope_ce,mir,icarl,finetune,iid_online,gem,gss,cn_dpm,curl,iid_offline
      seed: 0,1,2,3,4
