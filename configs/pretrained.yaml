# Frozen sentence embeddings as dense features. Needs:  pip install ".[pretrained]"
features:
  pretrained: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2  # or a folder
penalty: {kind: l2, alpha: 0.1}
