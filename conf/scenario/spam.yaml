# Whether an email is spam (Katakis et al., 2010).
defaults:
  - stream
  - _self_

path: null
source: spam
