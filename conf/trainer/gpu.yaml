# One GPU: CUDA, or Apple's MPS.
defaults: [default]

accelerator: gpu
