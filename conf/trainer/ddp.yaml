# Every GPU on each of trainer.num_nodes nodes, with one process for each and synchronised batch norm.
defaults: [default]

accelerator: gpu
devices: -1
strategy: ddp
sync_batchnorm: true
