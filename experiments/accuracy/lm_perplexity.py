"""Held-out trigram perplexity on the film outlines: Pitman-Yor and two variants of Kneser-Ney.

Every word and each ``</s>`` is scored. An out-of-vocabulary word is scored as ``<unk>``; the second
perplexity column excludes those words.
"""

import argparse

import numpy as np

from experiments import film_texts
from experiments.film_texts import N_HOLDOUT
from experiments.harness import Stopwatch, print_table
from slu_prob.models import KneserNeyLM, PitmanYorLM


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chains", type=int, default=PitmanYorLM().n_chains)
    n_chains = parser.parse_args().chains
    texts, _ = film_texts.load_unfiltered_outlines()
    holdout, train = texts[:N_HOLDOUT], texts[N_HOLDOUT:]
    models = {
        "modified Kneser-Ney": KneserNeyLM(3),
        "Kneser-Ney, one discount per order": KneserNeyLM(3, modified=False),
        "Pitman-Yor": PitmanYorLM(3, n_chains=n_chains, random_state=0),
    }
    rows = []
    for name, model in models.items():
        with Stopwatch() as stopwatch:
            model.fit(train)
        scores = model.score_words(holdout)[:, 0].astype(float)
        is_known = [
            word is None or word in model.vocabulary_ for text in holdout for word in (*text, None)
        ]
        perplexities = np.exp([-scores.mean(), -scores[is_known].mean()])
        rows.append([name, *map("{:.1f}".format, perplexities), f"{stopwatch.seconds:.1f} s"])
    print_table(["model", "perplexity", "known words only", "fit"], rows)


if __name__ == "__main__":
    main()
