# ensgendel without UNCOVER.
defaults:
  - ensgendel
  - _self_

unlearn: false
