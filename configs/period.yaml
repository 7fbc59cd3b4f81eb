# The bundled `period` model: seven classes, from 13c to contemporary, and not-spanish.
extends: medieval.yaml
data:
  label: period
  positive: null
features:
  ngrams: {bits: 18, passage_words: 24, join_brackets: true}
