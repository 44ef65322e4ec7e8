# Whether an email is spam (Katakis et al.).
defaults:
  - stream
  - _self_

path: null
source: spam
