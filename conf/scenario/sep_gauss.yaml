# A subclass is separated from the first label.
defaults:
  - custom
  - _self_

source: gauss
tasks:
  - {red: 0, green: 0}
  - {blue: 1, green: 1}
