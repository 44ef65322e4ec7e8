# Whether the price of electricity in New South Wales is up or down, each half hour (Harries).
defaults:
  - stream
  - _self_

path: null
source: electricity
