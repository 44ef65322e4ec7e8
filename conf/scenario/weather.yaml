# Whether it rains at Offutt Air Force Base, each day (Elwell and Polikar).
defaults:
  - stream
  - _self_

path: null
source: weather
