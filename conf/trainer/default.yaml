# One device: a CUDA GPU if there is one, else the CPU, also on a Mac. Any other Trainer argument can be added,
# as in +trainer.profiler=simple.
accelerator: auto  # the kind of device: auto, cpu or gpu
devices: 1  # the number of devices on each node, a list of their indices, or -1 for all
num_nodes: 1  # the number of machines, each of which must run the same command
strategy: auto  # how Lightning spreads the work over several devices: auto or ddp
precision: auto  # bf16-mixed for the ResNet on hardware with native bfloat16, else 32
max_steps: -1  # stop after so many stream batches; -1 runs the stream to its end
log_every_n_steps: 50  # the number of stream batches between two training losses that go to the logger
enable_progress_bar: true  # whether to show progress and the time left, also inside a long task
