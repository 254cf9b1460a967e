"""Grammars of numbers and times, shared by all languages.

The terminals are the keys of the files in ``lexicons/`` and the numerals that the lexer emits.
"""
