# The bundled `medieval` model: Spanish composed up to 1500, against everything else.
data:
  # Made by `torchmedieval corpus`.
  train: [corpus/train.jsonl.gz, corpus/abbreviated-train.jsonl.gz, corpus/respelt.jsonl.gz,
          corpus/lines.jsonl.gz, corpus/chapters.jsonl.gz]
  validation: corpus/validation.jsonl.gz
  test: corpus/test.jsonl.gz
  weight: weight
  positive: medieval
features:
  ngrams:
    characters: [2, 4]
    bits: 20
    # Follow the language, not the editor.
    punctuation: false
    numbers: false
    join_brackets: true
    respell: {v: u, j: i, y: i, '&': e, ⁊: e,
              1: 0, 2: 0, 3: 0, 4: 0, 5: 0, 6: 0, 7: 0, 8: 0, 9: 0,
              ꝑ: p, ꝓ: p, ꝗ: q, ꝙ: q, ẜ: s, ł: l, ħ: h, đ: d, ꝛ: r, ꝺ: d, ı: i, ȷ: i, ꞇ: t}
    latin_only: true
    accented: ñç
    case: false
    split_scripts: false
    # Within a window evidence adds up, so a book can outweigh the bias where a line cannot.
    passage_words: 6000
    train_on_passages: true  # the label holds all through a text
calibrate: true
