"""ASR error rates of the records' hypotheses against their transcripts."""

from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from slu_prob.data import Record, words
from slu_prob.metrics.metric_counts import MetricCounts, MetricName
from slu_prob.models import HypothesisWeigher
from slu_prob.models.features.ngrams import is_blank


def count_recognition_errors(record: Record, weigher: HypothesisWeigher) -> MetricCounts:
    """Count the errors of a record's top hypothesis and of its oracle hypothesis.

    The oracle hypothesis is the closest to the transcript. Words are tokens other than
    punctuation, and characters are those of the words, without spaces. A record without both
    hypotheses and a transcript has no counts.
    """
    if not (record.has_hypotheses and record.transcribed):
        return {}
    reference = _get_spoken_words(record.text)
    hypotheses = [_get_spoken_words(text) for text, _ in weigher.weigh(record)]
    distances = [Levenshtein.distance(reference, hypothesis) for hypothesis in hypotheses]
    characters = "".join(reference)
    return {
        MetricName("word_error"): (distances[0], len(reference)),
        MetricName("character_error"): (
            Levenshtein.distance(characters, "".join(hypotheses[0])),
            len(characters),
        ),
        MetricName("sentence_error"): (distances[0] > 0, 1),
        MetricName("oracle_word_error"): (min(distances), len(reference)),
        MetricName("oracle_sentence_error"): (min(distances) > 0, 1),
    }


def _get_spoken_words(text: str) -> Sequence[str]:
    return [word for word in words(text) if not is_blank([word])]
