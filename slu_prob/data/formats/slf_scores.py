"""The link scores of an SLF lattice, in natural logs. A score of -inf marks an impossible link.

`a`, `l`, `n`, `r`, `ds` and `x1` to `x9` are logarithms to the header's `base`, or probabilities if
`base` is 0. SRILM, which writes `VERSION=1.1`, also gives `wdpenalty` in that base, and exempts
pauses and sentence boundaries from it. In HTK it is a natural log, and only `!NULL` is exempt.

PocketSphinx writes no language model score, so only its posteriors `p` include the language model.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slu_prob.data.formats.slf_fields import LineFields

# The header field that scales each score, and its default.
_SCALES = {
    "a": ("acscale", 1.0),
    "l": ("lmscale", 1.0),
    "n": ("ngscale", 1.0),
    "r": ("prscale", 1.0),
    "ds": ("duscale", 0.0),
    **{f"x{number}": (f"x{number}scale", 0.0) for number in range(1, 10)},
}
_LM_SCORES = ("l", "n")
_SRILM_VERSION = "1.1"
_SRILM_UNPENALIZED_WORDS = frozenset({"<s>", "</s>", "-pau-"})

type Header = Mapping[str, LineFields]


class Link(NamedTuple):
    """A link's line, and the line of its end node, which supplies the scores that it lacks."""

    start: int
    end: int
    word: str | None
    fields: LineFields
    node_fields: LineFields | None


def score_links(header: Header, links: Sequence[Link]) -> tuple[list[float], float]:
    """Return the score of each link, and the language model's weight in those scores."""
    scorer = _LinkScorer(header)
    lm_scales = [
        scorer.scales[name]
        for name in _LM_SCORES
        if name in scorer.scales and any(name in link.fields.values for link in links)
    ]
    if not lm_scales and all("p" in link.fields.values for link in links):
        return _convert_posteriors(links), 1.0
    return [scorer.score_link(link) for link in links], max([1.0, *lm_scales])


def _convert_posteriors(links: Sequence[Link]) -> list[float]:
    """Return each link's log probability given its start node.

    These sum to a path's log posterior, whereas a sum of log posteriors would count shared
    uncertainty once per link.
    """
    posteriors = [link.fields.get_probability("p") for link in links]
    node_posteriors: dict[int, float] = defaultdict(float)
    for link, posterior in zip(links, posteriors, strict=True):
        node_posteriors[link.start] += posterior
    if len(node_posteriors) < len(links) and set(posteriors) == {1.0}:
        raise links[0].fields.line.make_error(
            "every link has p=1, so the posteriors were not computed; call PocketSphinx's hyp()"
            " before write_htk(), or delete p= to use only the acoustic scores"
        )
    return [
        math.log(posterior) - math.log(node_posteriors[link.start]) if posterior else -math.inf
        for link, posterior in zip(links, posteriors, strict=True)
    ]


class _LinkScorer:
    """The sum of a link's scaled scores and the word penalty. `scales` omits scales of 0."""

    def __init__(self, header: Header) -> None:
        def get_setting(name: str, default: float) -> float:
            return header[name].get_float(name) if name in header else default

        self._base = get_setting("base", math.e)
        if self._base < 0:
            raise header["base"].line.make_error("base= must not be negative")
        self.scales = {
            name: scale for name, setting in _SCALES.items() if (scale := get_setting(*setting))
        }
        is_srilm = "V" in header and header["V"].values["V"] == _SRILM_VERSION
        self._unpenalized_words = _SRILM_UNPENALIZED_WORDS if is_srilm else frozenset()
        if is_srilm and "wdpenalty" in header:
            self._word_penalty = self._convert_score(header["wdpenalty"], "wdpenalty")
        else:
            self._word_penalty = get_setting("wdpenalty", 0.0)

    def score_link(self, link: Link) -> float:
        is_penalized = link.word and link.word not in self._unpenalized_words
        total = self._word_penalty if is_penalized else 0.0
        for name, scale in self.scales.items():
            fields = link.fields if name in link.fields.values else link.node_fields
            if fields and name in fields.values:
                if (score := self._convert_score(fields, name)) == -math.inf:
                    return score
                total += scale * score
        return total

    def _convert_score(self, fields: LineFields, name: str) -> float:
        """Convert to a natural log. In HTK, base 0 means probabilities and base 1 natural logs."""
        if self._base == 0:
            probability = fields.get_probability(name)
            return math.log(probability) if probability else -math.inf
        if fields.values[name].lower() in ("-inf", "-infinity"):
            return -math.inf
        return fields.get_float(name) * (math.log(self._base) or 1.0)
