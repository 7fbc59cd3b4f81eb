"""From a trained model to scores; and the model file."""
