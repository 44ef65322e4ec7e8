# Which of 40 objects a robot approaches in a garden (Losing et al., 2015).
defaults:
  - stream
  - _self_

path: null
source: outdoor
