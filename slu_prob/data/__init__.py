"""Records, tokens, vocabularies, file formats and public corpora, with no JAX dependency."""

from slu_prob.data.corpora import CORPORA, Corpus, fetch_corpus, load_corpus
from slu_prob.data.errors import DataError, SluProbError
from slu_prob.data.files import atomic_path
from slu_prob.data.formats import FORMATS
from slu_prob.data.formats.memory import as_records, iter_records
from slu_prob.data.formats.slf import read_lattice
from slu_prob.data.lexicon import Lexicon
from slu_prob.data.loading import read_records
from slu_prob.data.records import (
    Record,
    RecordLike,
    Slot,
    as_record,
    flat_tree,
    outer_slots,
    tree_of,
    with_flat_labels,
)
from slu_prob.data.speech.alignment import carry_labels
from slu_prob.data.speech.hypotheses import Heard, best_hypotheses
from slu_prob.data.speech.lattices import Arc, Lattice
from slu_prob.data.speech.nbest import Hypothesis
from slu_prob.data.tokens import Token, tokenize, words
from slu_prob.data.trees import Tree, format_tree, parse_tree
from slu_prob.data.vocabulary import Ragged, build_vocabulary, encode
from slu_prob.data.writers import write_records

__all__ = [
    "CORPORA",
    "FORMATS",
    "Arc",
    "Corpus",
    "DataError",
    "Heard",
    "Hypothesis",
    "Lattice",
    "Lexicon",
    "Ragged",
    "Record",
    "RecordLike",
    "Slot",
    "SluProbError",
    "Token",
    "Tree",
    "as_record",
    "as_records",
    "atomic_path",
    "best_hypotheses",
    "build_vocabulary",
    "carry_labels",
    "encode",
    "fetch_corpus",
    "flat_tree",
    "format_tree",
    "iter_records",
    "load_corpus",
    "outer_slots",
    "parse_tree",
    "read_lattice",
    "read_records",
    "tokenize",
    "tree_of",
    "with_flat_labels",
    "words",
    "write_records",
]
