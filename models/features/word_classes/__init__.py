"""Word classes for dates, times, numbers and names."""

from slu_prob.models.features.word_classes.model import NO_CLASS, Chunks, Classed, WordClasser

__all__ = ["NO_CLASS", "Chunks", "Classed", "WordClasser"]
