"""Time to parse a 10-best list, as a multiple of the time to parse its top hypothesis.

    slu-prob train corpus:dstc2_nbest/train -o dstc2.slu
    python -m experiments.speed.asr dstc2.slu

Each time is the median CPU time of three warm runs on the DSTC2 turns that have 10 hypotheses.
"""

import sys
import time
from collections.abc import Callable
from statistics import median

from experiments.harness import print_table
from slu_prob import Record, load
from slu_prob.data import load_corpus

Job = Callable[[list[Record]], object]


def measure_milliseconds(job: Job, records: list[Record]) -> float:
    """Return CPU milliseconds per record, excluding the first run, which includes compilation."""
    times = []
    for _ in range(4):
        start_time = time.process_time()
        job(records)
        times.append(time.process_time() - start_time)
    return 1000 * median(times[1:]) / len(records)


def main(model: str) -> None:
    pipeline, rows = load(model), []
    turns = [turn for turn in load_corpus("dstc2_nbest", "valid") if len(turn.nbest) == 10]
    jobs: dict[str, tuple[Job, int]] = {
        "parse": (lambda records: list(map(pipeline.parse, records)), 100),
        "parse_many": (lambda records: list(pipeline.parse_many(records)), 1000),
    }
    for name, (job, count) in jobs.items():
        top_hypotheses = [
            Record(text=turn.nbest[0].text, state=turn.state) for turn in turns[:count]
        ]
        top_ms, nbest_ms = (
            measure_milliseconds(job, top_hypotheses),
            measure_milliseconds(job, turns[:count]),
        )
        rows.append([name, f"{top_ms:.2f}", f"{nbest_ms:.2f}", f"{nbest_ms / top_ms:.1f}x"])
    print_table(["call", "one text, ms", "10-best list, ms", "ratio"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
