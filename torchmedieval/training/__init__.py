"""From labelled rows to a trained model: batches, scaling, stop rules, search and calibration."""
