# The first label expands by a new subclass.
defaults:
  - custom
  - _self_

source: gauss
tasks:
  - {red: 0}
  - {blue: 1, green: 0}
