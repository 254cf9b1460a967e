"""Loaders for the public corpora of intents and slots. Each takes the name of a split."""

import json

from slu_prob.data.corpora.sources import fetch_path
from slu_prob.data.formats.conll import read_conll
from slu_prob.data.formats.jsonl import read_jsonl
from slu_prob.data.formats.seq import read_seq
from slu_prob.data.formats.top import read_top
from slu_prob.data.formats.xlsx import read_xlsx
from slu_prob.data.records import Record, with_flat_labels


def load_seq_corpus(directory: str, split: str) -> list[Record]:
    return list(read_seq(fetch_path(f"{directory}/{split}"), "utf-8"))


def load_mit_movie(split: str) -> list[Record]:
    return list(read_conll(fetch_path(f"mit_movie/eng{split}.bio"), "utf-8"))


def load_mit_movie_trivia(split: str) -> list[Record]:
    return list(read_conll(fetch_path(f"mit_movie_trivia/trivia10k13{split}.bio"), "utf-8"))


def load_mit_restaurant(split: str) -> list[Record]:
    # This copy splits MIT's test set in two, and names the second part "valid".
    parts = ("test", "valid") if split == "test" else (split,)
    paths = [fetch_path(f"mit_restaurant/restaurant{part}.bio") for part in parts]
    return [record for path in paths for record in read_conll(path, "utf-8")]


def load_cais(split: str) -> list[Record]:
    directory = fetch_path(f"cais/{split}")
    return list(read_conll(directory / f"ch.{split}", "utf-8", separator=""))


def load_topv2(domain: str, split: str) -> list[Record]:
    path = fetch_path(f"topv2/{domain}_{split.replace('valid', 'eval')}.tsv")
    return list(map(with_flat_labels, read_top(path, "utf-8")))


def load_clinc150(split: str) -> list[Record]:
    splits = json.loads(fetch_path("clinc150/data_full.json").read_bytes())
    return [Record(text=text, intent=name) for text, name in splits[split.replace("valid", "val")]]


def load_massive_english(split: str) -> list[Record]:
    records = read_jsonl(fetch_path("massive/en-US.jsonl"), "utf-8")
    partition = split.replace("valid", "dev")
    return [record for record in records if record.extra["partition"] == partition]


def load_massive_translation(locale: str, split: str) -> list[Record]:
    """Load a translation, taking each partition and intent from the English utterance.

    The text is `utt`, because the Chinese annotation has added spaces around its slots.
    """
    rows = read_xlsx(fetch_path(f"massive/en-{locale}.xlsx"), "utf-8")
    translations = {record.extra["id"]: record for record in rows}
    return [
        translations[english.extra["id"]].replace(intent=english.intent)
        for english in load_massive_english(split)
    ]
