defaults:
  - cope
  - _self_

_target_: mine.WarmCoPE
