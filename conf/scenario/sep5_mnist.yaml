# Label 0 loses a subclass in every task, and must keep the last.
defaults:
  - custom
  - _self_

source: mnist
tasks:
  - {1: 0, 2: 0, 3: 0, 4: 0, 5: 0, 0: 1}
  - {1: 1}
  - {2: 1}
  - {3: 1}
  - {4: 1}
tracked: 5
