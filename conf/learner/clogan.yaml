_target_: cl_lightning.learners.CloGAN
memory_size: ${tuned:90}
clusters: 10
epochs: ${tuned:100}
batch_size: 50
lr: ${tuned:0.0002}
network: auto
width: ${tuned:16}
max_task_samples: 20000

# The defaults are those of the comparison with ensgendel.
_tuned_:
  # Ours, chosen on validation data.
  digits: {epochs: 10, lr: 0.002}
  gauss: {epochs: 10, lr: 0.002}
