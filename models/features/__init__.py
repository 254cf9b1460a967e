"""Text features: n-grams, token templates, dictionaries, patterns, word classes and embeddings."""
