defaults: [default]

accelerator: gpu
devices: -1
strategy: ddp
sync_batchnorm: true
