# The tutorial's plain gradient descent on the post's table: w ← w − η·∂L/∂w, and nothing else.
extends: post.yaml
optimizer:
  name: sgd
  lr: 0.01            # η
  momentum: 0
  batch_size: null    # every step sees all 40 rows
  standardise: false  # on the counts as they are
  epochs: 200
