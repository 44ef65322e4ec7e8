# Whether it rains at Offutt Air Force Base, each day (Elwell and Polikar, 2011).
defaults:
  - stream
  - _self_

path: null
source: weather
