"""The features that do not depend on tags: words, dictionaries, dialogue state and intent.

The "paper" set has the words within two positions, the word pairs before and after the token (if
seen at least twice), prefixes of 1 to 3 characters, a begin and a continue flag per dictionary, the
state and the intent. "rich" adds the third word on each side, the token's pair with each neighbour,
the prefix of 4, suffixes of 2 and 3, and the shapes of the token and its neighbours. A random half
of the training utterances have their intent masked.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slu_prob.inference.runtime.feature_table import ABSENT
from slu_prob.models.annotation.utterances import Utterances
from slu_prob.models.features.dictionaries import Dictionaries
from slu_prob.models.features.token_features import PAIR, Template, TokenFeatures, TokenStream

_PAPER_TEMPLATES = (
    *(Template("word", offset) for offset in range(-2, 3)),
    Template(PAIR, -2),
    Template(PAIR, 1),
    *(Template(f"prefix{length}") for length in (1, 2, 3)),
)
_EXTRA_TEMPLATES = (
    Template("word", -3),
    Template("word", 3),
    Template(PAIR, -1),
    Template(PAIR, 0),
    *(Template(view) for view in ("prefix4", "suffix2", "suffix3")),
    *(Template("shape", offset) for offset in (-1, 0, 1)),
)
TEMPLATES = {"paper": _PAPER_TEMPLATES, "rich": _PAPER_TEMPLATES + _EXTRA_TEMPLATES}


@dataclass(frozen=True)
class ContextFeatures:
    """The weight table's layout: rows for token features, dictionaries, states, then intents."""

    tokens: TokenFeatures
    dictionaries: Dictionaries
    states: list[str]
    n_intents: int

    @property
    def n_rows(self) -> int:
        return self._first_intent_row + 1 + self.n_intents

    def compute_blocks(self, utterances: Utterances) -> list[np.ndarray]:
        """Return table row indices as blocks of shape (token, feature) that share no row."""
        stream = TokenStream.from_utterances(utterances)
        symbols = self.dictionaries.tag_tokens(stream)
        entry_rows = self.tokens.n_rows + 2 * np.arange(symbols.shape[1]) + symbols - 1
        # `NO_INTENT` has a row too: the one before the first intent's.
        intent = self._first_intent_row + 1 + utterances.intents[utterances.row]
        columns = [
            *self.tokens.compute_rows(stream).T,
            *np.where(symbols, entry_rows, ABSENT).T,
            intent,
        ]
        states = utterances.encode_states(self._state_index, ABSENT)[utterances.row]
        return [column[:, None] for column in columns] + ([states] if states.size else [])

    @cached_property
    def _state_index(self) -> dict[str, int]:
        first = self._first_intent_row - len(self.states)
        return {state: row for row, state in enumerate(self.states, first)}

    @property
    def _first_intent_row(self) -> int:
        return self.tokens.n_rows + 2 * len(self.dictionaries.names) + len(self.states)
