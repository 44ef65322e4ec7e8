# The first label comes to include a subclass of the second.
defaults:
  - custom
  - _self_

source: gauss
tasks:
  - {red: 0, green: 1}
  - {blue: 1, green: 0}
