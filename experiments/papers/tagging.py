"""Tagging on MASSIVE, and count chunking on DSTC2's transcripts, where most utterances repeat.

    python -m experiments.papers.tagging

Both follow Liu et al., "Data Driven Methods for Utterance Semantic Tagging"; the first has the
layout of their Table 3. The metric is exact-span F1 from the words only: no tagger receives an
intent. The MEMM has only the features of the paper's Table 1, and no dictionary.
"""

import math

from experiments.harness import print_table
from slu_prob.data import Record, load_corpus
from slu_prob.models import HMMTagger, MEMMTagger, SemiCRFTagger

VARIANCES = (2.0, 20.0, 200.0)
CHUNKS = (1.0, 10.0, 100.0, math.inf)


def load_without_intents(corpus: str, split: str) -> list[Record]:
    return [record.replace(intent=None) for record in load_corpus(corpus, split)]


def make_maxent_tagger(**settings: float) -> MEMMTagger:
    return MEMMTagger(features="paper", calibrate=False, random_state=0, **settings)


def format_percent(f1: float) -> str:
    return f"{100 * f1:.1f}"


def compute_table_3_row(corpus: str) -> list[str]:
    train, dev, test = (load_without_intents(corpus, split) for split in ("train", "valid", "test"))
    # MASSIVE has few repeats, so only the two extreme chunk sizes are searched.
    tuned = make_maxent_tagger().tune(train, dev, VARIANCES, chunks=(1, math.inf))
    taggers = [
        HMMTagger(random_state=0).fit(train),
        make_maxent_tagger().fit(train),
        tuned,
        SemiCRFTagger(random_state=0).fit(train),
    ]
    scores = [format_percent(tagger.score(test)) for tagger in taggers]
    return [corpus, *scores, f"{tuned.variance:g}, {tuned.chunk:g}"]


def compute_chunking_rows() -> list[list[str]]:
    """Tune on the last fifth of the training turns. DSTC2's valid split is the test set."""
    turns, test = load_without_intents("dstc2", "train"), load_without_intents("dstc2", "valid")
    n_train = len(turns) * 4 // 5
    search = make_maxent_tagger().tune(turns[:n_train], turns[n_train:], VARIANCES, CHUNKS)
    seen = {record.text for record in turns}
    unseen = [record for record in test if record.text not in seen]
    rows = []
    for chunk in CHUNKS:
        dev_f1 = {
            variance: f1 for variance, dev_chunk, f1 in search.dev_scores_ if dev_chunk == chunk
        }
        variance = max(dev_f1, key=dev_f1.__getitem__)
        tagger = make_maxent_tagger(variance=variance, chunk=chunk).fit(turns)
        scores = dev_f1[variance], tagger.score(test), tagger.score(unseen)
        name = f"{chunk:g} (chosen)" if chunk == search.chunk else f"{chunk:g}"
        rows.append([name, f"{variance:g}", *map(format_percent, scores)])
    return rows


def main() -> None:
    print_table(
        ["corpus", "HMM", "MaxEnt", "tuned MaxEnt", "semi-CRF", "tuned variance, chunk"],
        [compute_table_3_row(f"massive_{language}") for language in ("en", "zh", "ko")],
    )
    print()
    print_table(
        ["DSTC2: chunk", "best variance", "held-out training", "test", "test, unseen utterances"],
        compute_chunking_rows(),
    )


if __name__ == "__main__":
    main()
