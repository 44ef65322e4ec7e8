# Two processes on this machine's CPU, for trying out a run with several ranks.
defaults: [default]

accelerator: cpu
devices: 2
strategy: ddp
