"""Tokenised documents, grouped by facet and source for the scorers."""

import logging
from collections.abc import Sequence
from itertools import compress

import numpy as np

from slu_prob.data import Record, words
from slu_prob.data.records import SOURCE_KEY
from slu_prob.models.interpreter.features import Examples, TokenizedText

DOCUMENTS = "documents"
_MAX_SOURCES = 8

_logger = logging.getLogger(__name__)


class DocumentStore:
    """Documents, tokenised once for all facets.

    More than eight sources are merged into one, with a warning. A document's extra keys are
    indexed as names if they hold strings, integers or lists of those. An utterance's extra keys
    are never read.
    """

    def __init__(self, records: Sequence[Record]) -> None:
        self._records = [record for record in records if record.weight > 0]
        self._texts = [TokenizedText(words(r.text), names=_extract_names(r)) for r in self._records]
        self._sources = list(map(_get_source, self._records))
        if (n_sources := len(set(self._sources))) > _MAX_SOURCES:
            message = "`documents` has %d sources but the maximum is %d; merging them into one"
            _logger.warning(message, n_sources, _MAX_SOURCES)
            self._sources = [DOCUMENTS] * len(self._records)

    def get_examples(self, facet: str) -> Examples:
        """Return the documents that have a value of ``facet``, and the unlabelled ones.

        Documents labelled only for other facets count as unlabelled if any document has a value of
        ``facet``.
        """
        labelled = self._select_labelled(facet, [True] * len(self._records))
        # Documents labelled only for other facets may be unrelated to this facet.
        is_unlabelled = [
            facet not in record.facets and (labelled.texts or not record.facets)
            for record in self._records
        ]
        return labelled._replace(unlabelled=list(compress(self._texts, is_unlabelled)))

    def group_by_source(self, facet: str) -> dict[str, Examples]:
        """Group the documents that have a value of ``facet``, by keys like "documents/reviews"."""
        by_source = {
            source: self._select_labelled(
                facet, [document_source == source for document_source in self._sources]
            )
            for source in sorted(set(self._sources))
        }
        return {source: examples for source, examples in by_source.items() if examples.texts}

    def _select_labelled(self, facet: str, mask: list[bool]) -> Examples:
        # A document without a value is not an example of the NONE label of utterances.
        is_selected = np.logical_and(mask, [bool(r.facets.get(facet)) for r in self._records])
        records, texts = (
            list(compress(self._records, is_selected)),
            list(compress(self._texts, is_selected)),
        )
        return Examples.of(facet, records, texts)


def _get_source(record: Record) -> str:
    source = record.extra.get(SOURCE_KEY)
    return DOCUMENTS if source is None else f"{DOCUMENTS}/{source}"


def _extract_names(record: Record) -> list[str]:
    """Return the strings and integers in ``record.extra``, including those in lists."""
    values = (value for key, value in record.extra.items() if key != SOURCE_KEY)
    items = (item for v in values for item in (v if isinstance(v, list | tuple) else [v]))
    return [str(item) for item in items if isinstance(item, str) or type(item) is int]
