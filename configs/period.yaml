# The bundled `period` model: seven classes, from 13c to contemporary, and not-spanish.
extends: medieval.yaml
data:
  train: [corpus/train.jsonl.gz, corpus/abbreviated-train.jsonl.gz, corpus/respelt.jsonl.gz]
  validation: corpus/validation.jsonl.gz
  test: corpus/test.jsonl.gz
  label: period
  weight: null
  positive: null
  class_weights: balanced
features:
  ngrams: {characters: [2, 5], skipgrams: false, bits: 18, passage_words: 24}
