_target_: cl_lightning.learners.SLDA
features: ${tuned:auto}  # a name, or a mapping of a name and its options
shrinkage: ${tuned:0.2}
block_size: 500

_tuned_:
  # Chosen on validation data.
  mnist:
    features: {name: whitened_patches, filters: 256, kernel_size: 7, grid: 4}
    shrinkage: 0.05
  cifar10: &photos
    features:
      {name: whitened_patches, filters: 192, kernel_size: 4, combinations: 3456, mirror: true, bfloat16: true}
  cifar100: *photos
