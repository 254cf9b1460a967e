"""The ``train`` command. It imports the models lazily, so that --help is fast."""

from pathlib import Path
from typing import Annotated

import typer

import slu_prob
from slu_prob.cli import display
from slu_prob.cli.devices import (
    Coordinator,
    Device,
    HostCount,
    HostIndex,
    configure_device,
    ensure_exit_on_failure,
    parse_cluster_options,
)
from slu_prob.cli.options import (
    Bayesian,
    ConfigFile,
    DataPaths,
    DocumentPaths,
    Encoding,
    InputFormat,
    Seed,
    TaggerKind,
    annotate_errors,
    read_all_records,
)
from slu_prob.data import DataError, Lexicon
from slu_prob.data.lexicon import is_utterance


def train(
    data: DataPaths,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    documents: DocumentPaths = None,
    tagger: TaggerKind = None,
    bayesian: Bayesian = False,
    transcripts: Annotated[
        bool,
        typer.Option("--transcripts", help="Train on transcripts only, not on ASR hypotheses."),
    ] = False,
    config: ConfigFile = None,
    checkpoint_every: Annotated[
        float, typer.Option(min=0, help="Seconds between a sampler's checkpoints.")
    ] = 30,
    seed: Seed = None,
    format: InputFormat = None,
    encoding: Encoding = "utf-8-sig",
    device: Device = None,
    coordinator: Coordinator = None,
    hosts: HostCount = None,
    host: HostIndex = None,
) -> None:
    """Fit every stage for which the data have labels."""
    cluster = parse_cluster_options(coordinator, hosts, host)
    with display.report_warnings():
        records = list(read_all_records(data, format, encoding))
        document_records = list(read_all_records(documents, None, encoding))

    from slu_prob.config import configure_pipeline
    from slu_prob.inference.runtime import devices
    from slu_prob.models.bayesian import checkpoints, compute_digest
    from slu_prob.storage import check_replaceable

    if not host:
        check_replaceable(output)
    configure_device(device, cluster)
    if cluster and not devices.is_same_on_all_hosts(
        compute_digest([record.text for record in records + document_records], seed)
    ):
        raise DataError(
            "the hosts differ in DATA, --documents or --seed; pass the same data and seed"
        )
    with ensure_exit_on_failure(cluster):
        pipeline = configure_pipeline(config, tagger, seed, bayesian, records)
    if transcripts:
        pipeline.train_on_hypotheses = False
    checkpoint_directory = Path(f"{output}.checkpoints")
    try:
        with (
            ensure_exit_on_failure(cluster),
            annotate_errors(data, config),
            checkpoints(checkpoint_directory, checkpoint_every) as checkpointer,
            display.report_progress(),
        ):
            pipeline.fit(records, document_records or None)
            if not devices.is_first_host():
                return
            pipeline.save(output)  # before the checkpoints are deleted
    except KeyboardInterrupt:
        if checkpoint_directory.is_dir():
            display.print_note(f"Interrupted. The same command resumes from {checkpoint_directory}")
        raise
    if checkpointer.n_resumed:
        display.print_note(
            f"Took {_format_count(checkpointer.n_resumed, 'sweep')} from checkpoints."
        )
    if any(record.has_hypotheses for record in records):
        scale, decay = pipeline.weigher_.scale_, pipeline.weigher_.decay_
        display.print_note(
            f"The recogniser's score scale is {scale:.2g}, and the rank decay {decay:.2g}."
        )
    if lexicon := Lexicon.of(records):
        counts = {
            "synonym list": sum(map(len, lexicon.synonyms.values())),
            "lookup table": len(lexicon.lookups),
            "regular expression": sum(map(len, lexicon.regexes.values())),
        }
        display.print_note(
            f"Read {', '.join(_format_count(n, noun) for noun, n in counts.items() if n)}."
        )
    _print_summary(pipeline, sum(map(is_utterance, records)), len(document_records), output)


def _print_summary(
    pipeline: "slu_prob.Pipeline", n_records: int, n_documents: int, path: Path
) -> None:
    from slu_prob.diagnostics import diagnose
    from slu_prob.models import TopicTagger

    label_counts = []
    if pipeline.intent_classifier_ is not None:
        label_counts.append(_format_count(len(pipeline.intent_classifier_.classes_), "intent"))
    if pipeline.tagger_ is not None:
        label_counts.append(_format_count(len(pipeline.tagger_.slot_types_), "slot type"))
    if pipeline.interpreter_ is not None:
        values_by_facet = pipeline.interpreter_.values_
        label_counts += [
            f"{_format_count(len(values), 'value')} of {facet}"
            for facet, values in values_by_facet.items()
        ]
    if reason := pipeline.router_.unlabelled_reason_:
        verb = "used" if pipeline.used_unlabelled_ else "left out"
        display.print_note(f"The tagger {verb} the text without slot labels: {reason}.")
    if isinstance(pipeline.tagger_, TopicTagger):
        weights = (f"{topic} {weight:g}" for topic, weight in pipeline.tagger_.weights_.items())
        display.print_note(f"Each topic's weight against the pooled data: {', '.join(weights)}.")
    samplers = diagnose(pipeline).samplers
    for name, sampler in samplers.items():
        display.print_note(f"Sampler {name}: {sampler.summary}.")
    if not all(sampler.is_converged for sampler in samplers.values()):
        display.print_note("`slu-prob diagnose` says what to change, if you need converged chains.")
    sources = _format_count(n_records, "record")
    if n_documents:
        sources += f" and {_format_count(n_documents, 'document')}"
    display.print_note(f"Learned {', '.join(label_counts)} from {sources}. Wrote {path}")


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
