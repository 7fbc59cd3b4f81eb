# The bundled `medieval` model: Castilian composed up to 1500, against everything else.
data:
  train: [corpus/train.jsonl.gz, corpus/respelt.jsonl.gz, corpus/abbreviated-train.jsonl.gz]
  validation: corpus/validation.jsonl.gz
  test: corpus/test.jsonl.gz
  positive: medieval
features:
  ngrams:
    characters: [3, 6]
    bits: 21
    # Follow the language, not the editor.
    punctuation: false
    numbers: false
    respell: {v: u, j: i, y: i, '&': e, ⁊: e,
              1: 0, 2: 0, 3: 0, 4: 0, 5: 0, 6: 0, 7: 0, 8: 0, 9: 0}
    latin_only: true
    accented: ñç
    case: false
    split_scripts: false
    skipgrams: false
    weighting: words
    # The label holds all through a text, so every few words of it are an example.
    passage_words: 12
    train_on_passages: true
calibrate: true
