"""The registry of public corpora, which are not bundled but downloaded on first use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from slu_prob.data.corpora import dstc2, movie_genre, sgd, slu, snips_asr
from slu_prob.data.corpora.sources import fetch_path, get_data_directory
from slu_prob.data.errors import DataError
from slu_prob.data.records import Record


@dataclass(frozen=True)
class Corpus:
    """The description, attribution and loader of a public corpus.

    Attributes
    ----------
    description : str
        Summary of the contents.
    splits : tuple of str
        Names of the splits.
    credit : str
        Authors and source.
    licence : str
        Licence terms.
    directories : tuple of str
        Subdirectories of the data directory that contain the corpus files.
    load : callable
        Function from a split name to its records.
    """

    description: str
    splits: tuple[str, ...]
    credit: str
    licence: str
    directories: tuple[str, ...]
    load: Callable[[str], list[Record]] = field(repr=False)


_MIT = "Liu, Pasupat, Cyphers and Glass (2013), MIT Spoken Language Systems"
_DSTC2 = "Henderson, Thomson and Williams (2014), Cambridge University"
_SGD = "Rastogi et al. (2020), Google"


def _make_massive_corpus(language: str, load: Callable[[str], list[Record]]) -> Corpus:
    return Corpus(
        description=f"{language} commands to an assistant, with intents and slots",
        splits=("train", "valid", "test"),
        credit="FitzGerald et al. (2022), Amazon, from SLURP",
        licence="CC BY 4.0",
        directories=("massive",),
        load=load,
    )


def _make_topv2_corpus(domain: str) -> Corpus:
    return Corpus(
        description=f"Requests in the {domain} domain, with nested trees of intents and slots",
        splits=("train", "valid", "test"),
        credit="Chen et al. (2020), Facebook",
        licence="CC BY-SA",
        directories=("topv2",),
        load=partial(slu.load_topv2, domain),
    )


CORPORA: Mapping[str, Corpus] = {
    "atis": Corpus(
        description="Spoken flight queries, with intents and slots",
        splits=("train", "valid", "test"),
        credit="The DARPA ATIS programme, as split by Goo et al. (2018)",
        licence="none stated",
        directories=("atis",),
        load=partial(slu.load_seq_corpus, "atis"),
    ),
    "snips": Corpus(
        description="Requests to a voice assistant, with intents and slots",
        splits=("train", "valid", "test"),
        credit="Coucke et al. (2018), Snips, as split by Goo et al. (2018)",
        licence="CC0 1.0 for the original; none stated for this copy",
        directories=("snips",),
        load=partial(slu.load_seq_corpus, "snips"),
    ),
    "snips_asr": Corpus(
        description="Snips read by a speech synthesiser and recognised, with intents",
        splits=("train", "valid", "test"),
        credit="Coucke et al. (2018), Snips; recognised for MiuLab's SpokenVec (2020)",
        licence="none stated",
        directories=("snips_asr",),
        load=snips_asr.load_snips_asr,
    ),
    "mit_movie": Corpus(
        description="Movie queries, with slots",
        splits=("train", "test"),
        credit=_MIT,
        licence="none stated",
        directories=("mit_movie",),
        load=slu.load_mit_movie,
    ),
    "mit_movie_trivia": Corpus(
        description="Movie trivia questions, with long slots",
        splits=("train", "test"),
        credit=_MIT,
        licence="none stated",
        directories=("mit_movie_trivia",),
        load=slu.load_mit_movie_trivia,
    ),
    "mit_restaurant": Corpus(
        description="Restaurant queries, with slots",
        splits=("train", "test"),
        credit=_MIT,
        licence="none stated",
        directories=("mit_restaurant",),
        load=slu.load_mit_restaurant,
    ),
    "cais": Corpus(
        description="Chinese requests to smart speakers, with intents and slots",
        splits=("train", "valid", "test"),
        credit="Liu et al. (2019), Beijing Jiaotong University and Tencent WeChat AI",
        licence="none stated",
        directories=("cais",),
        load=slu.load_cais,
    ),
    "massive_en": _make_massive_corpus("English", slu.load_massive_english),
    "massive_ko": _make_massive_corpus("Korean", partial(slu.load_massive_translation, "ko-KR")),
    "massive_zh": _make_massive_corpus("Chinese", partial(slu.load_massive_translation, "zh-CN")),
    "topv2_navigation": _make_topv2_corpus("navigation"),
    "topv2_reminder": _make_topv2_corpus("reminder"),
    "dstc2": Corpus(
        description="Transcripts of calls to a restaurant system, with dialogue acts and slots",
        splits=("train", "valid"),
        credit=_DSTC2,
        licence="none stated for this copy",
        directories=("dstc2",),
        load=dstc2.load_transcripts,
    ),
    "dstc2_nbest": Corpus(
        description="The same turns with n-best lists, states and acts; from a local copy only",
        splits=("train", "valid"),
        credit=_DSTC2,
        licence="none stated for this copy",
        directories=("dstc2",),
        load=dstc2.load_nbest,
    ),
    "clinc150": Corpus(
        description="Queries with 150 intents, and out-of-scope ones",
        splits=("train", "valid", "test", "oos_train", "oos_valid", "oos_test"),
        credit="Larson et al. (2019), Clinc",
        licence="CC BY 3.0",
        directories=("clinc150",),
        load=slu.load_clinc150,
    ),
    "movie_genre": Corpus(
        description="Movie queries with slots and genres, plus plot outlines and reviews",
        splits=("train", "test", "documents", "reviews"),
        credit=(
            f"Queries: {_MIT}; their genres are model-labelled. Outlines: IMDb's contributors,"
            " collected by Raed Addala. Reviews: critics quoted by Rotten Tomatoes"
        ),
        licence="not openly licensed; do not redistribute",
        directories=("mit_movie", "mit_movie_trivia", "imdb_by_year", "rt_reviews", "rt_critics"),
        load=movie_genre.load_movie_genre,
    ),
    "sgd_flights": Corpus(
        description="Users' turns in dialogues about flights, with intents, slots and states",
        splits=("train", "valid", "test"),
        credit=_SGD,
        licence="CC BY-SA 4.0",
        directories=("sgd",),
        load=sgd.load_flights,
    ),
    "sgd_genre": Corpus(
        description="Users' turns that ask for a genre of film",
        splits=("train", "valid", "test"),
        credit=_SGD,
        licence="CC BY-SA 4.0",
        directories=("sgd",),
        load=sgd.load_genre,
    ),
    "sgd_cuisine": Corpus(
        description="Users' turns that ask for a cuisine, plus dishes and restaurant reviews",
        splits=("train", "valid", "test", "documents"),
        credit=(
            f"Turns: {_SGD}. Dishes: Winata et al., from Wikipedia. Reviews: Zhao et al. (2023),"
            " Amazon, with the MultiWOZ table of Budzianowski et al."
        ),
        licence="CC BY-SA 4.0 for turns; CC BY-SA for dishes; CDLA-Sharing 1.0 for reviews",
        directories=("sgd", "worldcuisines", "cambridge_restaurants"),
        load=sgd.load_cuisine,
    ),
}


def load_corpus(name: str, split: str) -> list[Record]:
    """Load one split of a public corpus, fetching only the files of that split.

    Parameters
    ----------
    name : str
        Key of `CORPORA`.
    split : str
        One of the corpus's `splits`.

    Returns
    -------
    list of Record
    """
    corpus = _get_corpus(name)
    if split not in corpus.splits:
        choices = ", ".join(f"{name}/{split_name}" for split_name in corpus.splits)
        raise DataError(f"corpus {name} has no split {split!r}; choose from {choices}")
    return corpus.load(split)


def fetch_corpus(name: str) -> Path:
    """Fetch all the files of a corpus and verify their checksums.

    Parameters
    ----------
    name : str
        Key of `CORPORA`.

    Returns
    -------
    Path
        Directory that contains the files.
    """
    paths = [fetch_path(directory) for directory in _get_corpus(name).directories]
    return paths[0] if len(paths) == 1 else get_data_directory()


def _get_corpus(name: str) -> Corpus:
    if name not in CORPORA:
        raise DataError(f"unknown corpus {name!r}; choose from {', '.join(CORPORA)}")
    return CORPORA[name]
