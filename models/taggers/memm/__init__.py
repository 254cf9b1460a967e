"""The maximum-entropy Markov tagger.

See Liu et al., "Data Driven Methods for Utterance Semantic Tagging".
"""
