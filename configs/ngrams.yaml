# The general recipe, for any labelled texts:  torchmedieval train --data.train FILE
data:
  validation: 0.1  # measure on a tenth of the rows, then train the saved model on all of them
features:
  ngrams:
    characters: [2, 5]  # with each word itself, and pairs of words
    bits: 20            # hashed into 2^20 columns
