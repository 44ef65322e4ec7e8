# The keys of the scenarios that read your own files.
defaults:
  - stream
  - _self_

path: ???
test: null  # test data of the same kind
holdout: null  # without test data: the share that the learner last had, or else 0.2
skip_bad: false
max_labels: null  # 2,000
