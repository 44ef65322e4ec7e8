# A second label is added.
defaults:
  - custom
  - _self_

source: gauss
tasks:
  - {red: 0}
  - {blue: 1}
