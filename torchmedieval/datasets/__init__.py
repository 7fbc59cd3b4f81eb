"""From records to labelled rows: classes, splits, and spilling to disk."""
