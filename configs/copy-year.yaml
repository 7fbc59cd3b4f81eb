# The bundled `copy-year` model: when a Spanish manuscript was copied, or a book printed.
extends: year.yaml
data:
  train: corpus/dated-train.jsonl.gz
  validation: corpus/dated-validation.jsonl.gz
  test: corpus/dated-test.jsonl.gz
  label: copied
features:
  ngrams: {bits: 17, passage_words: 400, train_on_passages: false}
optimizer: {epochs: 6}
