# A subclass moves to label 1, and must stay there while label 0 grows.
defaults:
  - custom
  - _self_

source: cifar10
tasks:
  - {0: 0}
  - {1: 0, 0: 1, 2: 1}
  - {3: 0}
  - {5: 0}
tracked: 0
