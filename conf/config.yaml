defaults:
  - experiment_schema
  - data: auto
  - model: fuzzy
  - shape: gaussian
  - trainer: default
  - logger: csv
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# Each run makes its own folder under these, named after its data and settings.
hydra:
  output_subdir: null
  run:
    dir: outputs
  sweep:
    dir: multirun
    subdir: .
