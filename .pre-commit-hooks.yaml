- id: shadowd
  name: shadowd review
  description: Has the Shadows review what is about to be committed. It spends on your model.
  entry: shadowd review --yes --staged
  language: python
  pass_filenames: false
  always_run: true
  verbose: true
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
