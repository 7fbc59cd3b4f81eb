# The bundled `year` model: when a Spanish text was composed.
extends: period.yaml
data:
  train: [corpus/dated-train.jsonl.gz, corpus/edited-train.jsonl.gz]
  validation: [corpus/dated-validation.jsonl.gz, corpus/edited-validation.jsonl.gz]
  test: [corpus/dated-test.jsonl.gz, corpus/edited-test.jsonl.gz]
  label: composed
  target: number
  class_weights: null
features:
  ngrams: {passage_words: 30}
