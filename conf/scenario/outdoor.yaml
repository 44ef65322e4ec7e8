# Which of 40 objects a robot approaches in a garden (Losing et al.).
defaults:
  - stream
  - _self_

path: null
source: outdoor
