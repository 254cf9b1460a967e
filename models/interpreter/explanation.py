"""Additive decomposition of a predicted logit into word, slot and score contributions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import logit, logsumexp, softmax

from slu_prob.models.interpreter.evidence import Evidence
from slu_prob.models.interpreter.features import STATE_PREFIX
from slu_prob.models.interpreter.scorers import FacetScorer, LanguageModelScorer
from slu_prob.models.interpreter.stack import Stack, compute_log_odds

type ContributionKind = Literal["words", "slot", "state", "score", "base"]
type ContributionKey = tuple[ContributionKind, str]

_PRIOR: ContributionKey = "base", "prior"
_COMPETING_VALUES: ContributionKey = "base", "rival values"
_DRAWS: ContributionKey = "base", "averaging over draws"


class Contribution(NamedTuple):
    """One additive term of a value's log-odds.

    Attributes
    ----------
    kind : {"words", "slot", "state", "score", "base"}
        Category of the term.
    name : str
        The n-gram, slot, dialogue state, upstream model or base term.
    logit : float
        Amount added to the log-odds.
    """

    kind: ContributionKind
    name: str
    logit: float


def compute_contributions(
    stack: Stack, scorers: Mapping[str, FacetScorer], evidence: Evidence, labels: Sequence[str]
) -> dict[str, list[Contribution]]:
    """Return each label's contributions, largest first, for the single text in ``evidence``."""
    draws = stack.predict_draws(evidence)[:, 0]
    explanations = {}
    for label in labels:
        column = evidence.labels.index(label)
        total_logit = float(logit(draws[:, column].mean()))
        terms: dict[ContributionKey, float] = defaultdict(float)
        if evidence.texts[0].is_blank:
            terms[_PRIOR] = total_logit
        else:
            for key, value in _iter_logit_terms(stack, scorers, evidence, column):
                terms[key] += float(value)
            if len(draws) > 1:  # the other terms are computed from the mean scores
                terms[_DRAWS] = total_logit - sum(terms.values())
        contributions = [Contribution(*key, value) for key, value in terms.items() if value]
        explanations[label] = sorted(
            contributions, key=lambda contribution: -abs(contribution.logit)
        )
    return explanations


def _iter_logit_terms(
    stack: Stack, scorers: Mapping[str, FacetScorer], evidence: Evidence, column: int
) -> Iterator[tuple[ContributionKey, float]]:
    calibrator = stack.booster_.calibrator_
    margins = [
        *_iter_combiner_terms(stack, scorers, evidence, column),
        *_iter_stump_terms(stack, evidence, column),
    ]
    yield _PRIOR, calibrator.shift_
    yield from ((key, calibrator.scales_[0] * margin) for key, margin in margins)


def _iter_combiner_terms(
    stack: Stack, scorers: Mapping[str, FacetScorer], evidence: Evidence, column: int
) -> Iterator[tuple[ContributionKey, float]]:
    """Yield the terms of the offset. Both combiners are linear except for the softmax."""
    keys, channels, text_features = _split_inputs(stack, scorers, evidence)
    logits_by_key = stack.softmax_combiner_.compute_logits(channels, text_features).astype(float)
    logits = logits_by_key.sum(axis=0)
    # log-odds = logit - expected logit of the competing labels - entropy over those labels
    is_competing = np.arange(len(logits)) != column
    log_odds, entropy = np.zeros(channels.shape[:2]), 0.0
    if is_competing.any():
        competing_probs = softmax(logits[is_competing])
        log_odds[:, column] = (
            logits_by_key[:, column] - logits_by_key[:, is_competing] @ competing_probs
        )
        entropy = logsumexp(logits[is_competing]) - competing_probs @ logits[is_competing]
    # The softmax posterior is clipped, so all terms are scaled by the same factor.
    clipped, unclipped = (
        compute_log_odds(logits[None])[0, column],
        log_odds[:, column].sum() - entropy,
    )
    log_odds *= clipped / unclipped if abs(unclipped) > abs(clipped) else 1
    margins = (
        stack.sigmoid_combiner_.compute_logits(np.dstack([channels, log_odds]), text_features)[
            :, column
        ]
        / 2
    )
    yield from zip(keys, margins, strict=True)
    yield (
        _COMPETING_VALUES,
        stack.sigmoid_combiner_.shared_weights_[-1] * (clipped - log_odds[:, column].sum()) / 2,
    )


def _split_inputs(
    stack: Stack, scorers: Mapping[str, FacetScorer], evidence: Evidence
) -> tuple[list[ContributionKey], np.ndarray, np.ndarray]:
    """Split the combiners' channels and text features into additive terms along axis 0."""
    text, scores, score_means = evidence.texts[0], evidence.average_draws(), stack.score_means_
    baseline_scores = {name: mean[None] for name, mean in score_means.items()}
    baseline, text_features = (
        stack.build_channels(baseline_scores, 1),
        np.diag(stack.build_text_features(evidence)[0]),
    )

    def build_score_channels(name: str, score: np.ndarray) -> np.ndarray:
        return np.asarray(
            stack.build_channels(baseline_scores | {name: score + score_means[name]}, 1) - baseline
        )

    terms = [(_PRIOR, baseline, text_features[0])]
    # Without the "slot_type" feature set, there are no slot count features.
    slots = zip(evidence.slot_types, text_features[1:], strict=False)
    terms += [(("slot", slot_type), 0 * baseline, term) for slot_type, term in slots]
    for name, scorer in scorers.items():
        if isinstance(scorer, LanguageModelScorer) and not text.hypotheses:
            by_word = zip(text.tokens, scorer.score_words(text, evidence.labels), strict=True)
            score_terms: list[tuple[ContributionKey, np.ndarray]] = [
                (("words", w), term) for w, term in by_word
            ]
            score_terms.append((_PRIOR, -score_means[name]))
        else:
            score_terms = [(("score", name), scores[name][0] - score_means[name])]
        terms += [
            (key, build_score_channels(name, term[None]), 0 * text_features[0])
            for key, term in score_terms
        ]
    keys, channels, feature_terms = zip(*terms, strict=True)
    return list(keys), np.concatenate(channels), np.stack(feature_terms)


def _iter_stump_terms(
    stack: Stack, evidence: Evidence, column: int
) -> Iterator[tuple[ContributionKey, float]]:
    """Yield the stumps' terms. A value without training utterances has none."""
    if not stack.is_trained_[column]:
        return
    scores, text_features, n_input_labels = (
        evidence.average_draws(),
        stack.build_text_features(evidence),
        stack.is_booster_input_.sum(),
    )
    offset = stack.compute_offset(scores, text_features)
    [explanation] = stack.booster_.explain(
        stack.build_booster_inputs(scores, offset, stack.build_static_features(evidence))
    )
    keys: list[ContributionKey] = [
        *(("score", name) for name in ["pool", *stack.score_means_] for _ in range(n_input_labels)),
        *(("slot", slot_type) for slot_type in evidence.slot_types[: text_features.shape[1] - 1]),
        *map(_parse_indicator_name, stack.vocabulary_),
    ]
    label_index = stack.is_trained_[:column].sum()
    yield _PRIOR, explanation.base[label_index]
    yield from zip(
        [keys[c] for c in explanation.columns],
        explanation.contributions[:, label_index],
        strict=True,
    )


def _parse_indicator_name(name: str) -> ContributionKey:
    if name.startswith(STATE_PREFIX):
        return "state", name.removeprefix(STATE_PREFIX)
    return ("slot", name.lstrip()) if name.startswith(" ") else ("words", name)
