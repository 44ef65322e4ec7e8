defaults:
  - shared/stream@_here_
  - _self_

_target_: mine.Corners
spread: 0.1
