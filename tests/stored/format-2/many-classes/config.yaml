data:
  train:
  - many-classes.jsonl
  validation: 0.3
  test: []
  folds: null
  refit: true
  text: text
  label: label
  target: null
  weight: null
  id: id
  group: null
  lines: false
  join_pages: false
  positive: null
  class_weights: null
  note: null
features:
  named: {}
  columns: []
  pretrained: null
  ngrams:
    bits: 11
    characters: null
    bigrams: true
    skipgrams: true
    weighting: features
    case: true
    punctuation: true
    numbers: true
    accented: null
    respell: {}
    latin_only: false
    split_scripts: true
    join_brackets: false
    passage_words: 400
    train_on_passages: null
network:
  embedding: null
  hidden: null
penalty:
  kind: null
  alpha: null
optimizer:
  name: null
  lr: null
  momentum: null
  batch_size: null
  epochs: null
  patience: null
  standardise: true
  tolerance: 1.0e-09
  max_steps: 10000
tune: false
calibrate: false
threshold:
  precision: null
  f_beta: null
start_from: null
rule: null
seed: 0
device: cpu
