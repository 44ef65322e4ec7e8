# The keys of every Scenario.
batch_size: 10
paradigm: class
samples_per_task: null
validation: 0.0
epochs: ${oc.select:learner._scenario_.epochs,1}  # the iid references bring their own
shuffle: true
iid: ${oc.select:learner._scenario_.iid,false}
blur: 0.0
label_noise: 0.0
symmetric_noise: 0.0
si_blurry: null
label_delay: 0
drop_last: false
prefix: null
ramp: 0
rotation: 0.0
tracked: null
