"""The estimators. Each is a `Method`, named in `matching.options.METHODS`."""
