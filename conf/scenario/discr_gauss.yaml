# The control: two subclasses, told apart in one task.
defaults:
  - custom
  - _self_

source: gauss
tasks:
  - {red: 0, green: 1}
