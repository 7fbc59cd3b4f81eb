"""The compiled loops that make features fast. A learner can skip them."""
