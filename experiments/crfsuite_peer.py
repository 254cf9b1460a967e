"""CRFsuite as the taggers' peer: BIO tags, words in a window of two, bigrams and affixes."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import pycrfsuite

from slu_prob.data import Record, Slot, Token, tokenize

TRAINERS = ("ap", "l2sgd")  # averaged perceptron, and stochastic gradient descent


class CRFsuite:
    """A CRFsuite tagger that uses slu-prob's tokenizer."""

    def __init__(self, trainer: str, n_epochs: int = 10) -> None:
        self.trainer, self.n_epochs = trainer, n_epochs

    def fit(self, records: Iterable[Record]) -> "CRFsuite":
        trainer = pycrfsuite.Trainer(self.trainer, {"max_iterations": self.n_epochs}, verbose=False)
        for record in records:
            slots = record.slots or ()
            tokens = tokenize(
                record.text, [boundary for s in slots for boundary in (s.start, s.end)]
            )
            trainer.append(
                _extract_features(tokens), [_get_bio_tag(token, slots) for token in tokens]
            )
        with TemporaryDirectory() as directory:
            path = str(Path(directory) / "model")
            trainer.train(path)
            self._model = Path(path).read_bytes()
        return self

    @cached_property
    def _tagger(self) -> pycrfsuite.Tagger:
        """Opened lazily, because an instance cannot be pickled once it has an open tagger."""
        tagger = pycrfsuite.Tagger()
        tagger.open_inmemory(self._model)
        return tagger

    def predict(self, texts: Iterable[str]) -> list[list[Slot]]:
        return [
            _decode_slots(row, self._tagger.tag(_extract_features(row)))
            for row in map(tokenize, texts)
        ]


def _extract_features(tokens: Sequence[Token]) -> list[list[str]]:
    words = ["<s>", "<s>", *(token.text for token in tokens), "</s>", "</s>"]
    return [
        [
            "bias",
            f"-2={far_left}",
            f"-1={left}",
            f"0={word}",
            f"1={right}",
            f"2={far_right}",
            f"-1,0={left} {word}",
            f"0,1={word} {right}",
            f"prefix={word[:3]}",
            f"suffix={word[-3:]}",
            f"suffix2={word[-2:]}",
            f"digits={word.isdigit()}",
        ]
        for far_left, left, word, right, far_right in zip(
            *(words[offset:] for offset in range(5)), strict=False
        )
    ]


def _get_bio_tag(token: Token, slots: Sequence[Slot]) -> str:
    for slot in slots:
        if slot.start <= token.start < slot.end:
            return f"{'B' if token.start == slot.start else 'I'}-{slot.type}"
    return "O"


def _decode_slots(tokens: Sequence[Token], tags: Sequence[str]) -> list[Slot]:
    spans, previous = [], "O"
    for token, tag in zip(tokens, tags, strict=True):
        if tag[0] == "I" and tag[2:] == previous[2:]:
            spans[-1][2] = token.end
        elif tag != "O":
            spans.append([tag[2:], token.start, token.end])
        previous = tag
    return [Slot(*span) for span in spans]
