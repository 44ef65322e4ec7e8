# The CPU, in one process.
defaults: [default]

accelerator: cpu
