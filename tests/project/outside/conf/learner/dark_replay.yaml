defaults:
  - shared/replay@_here_
  - _self_

_target_: mine.DarkReplay
