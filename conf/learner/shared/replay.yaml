# The keys of every ReplayLearner.
defaults:
  - memory
  - _self_

replay_batch_size: ${tuned:null}
