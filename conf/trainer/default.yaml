# One device: a CUDA GPU if there is one, else the CPU, also on a Mac. Any other Trainer argument can be added,
# as in +trainer.profiler=simple.
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto
precision: auto  # bf16-mixed for the ResNet on hardware with native bfloat16, else 32
max_steps: -1  # in stream batches
log_every_n_steps: 50
enable_progress_bar: true
