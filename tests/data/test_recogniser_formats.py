"""Lattices, confusion networks and logs in the native formats of speech recognisers."""

import contextlib
import gzip
import json
import math
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slu_prob.data import DataError, Slot, best_hypotheses, load_corpus, read_records, words
from slu_prob.data.corpora import dstc2
from slu_prob.data.corpora.sources import read_csv_rows

LINK_WORDS_SLF = """# fine or find, then an optional "it"
VERSION=1.0 UTTERANCE="call 1"
lmscale=2 wdpenalty=-1 acscale=0.5
N=3 L=4
J=0 S=0 E=1 W=find a=-2 l=-1
J=1 S=0 E=1 W=fine a=-4 l=-2 v=1
J=2 S=1 E=2 W=it a=-1  # a comment
J=3 S=1 E=2 W=!NULL a=-1
"""
NODE_WORDS_SLF = """UTTERANCE='call 1'
lmscale=2\tngscale=2\twdpenalty=-1\tacscale=0.5
start=5 end=0
NODES=6 LINKS=7
I=5 WORD=<s>
I=4 WORD=find acoustic=-2
I=3 WORD=fine time=0.2
I=2 WORD=it
I=1 WORD=unlinked
I=0 WORD=!NULL
J=0 START=5 END=4 language=-1
J=1 START=5 END=3 acoustic=-4 ngram=-2
J=2 START=4 END=2
J=3 START=3 END=2
J=4 START=4 END=0
J=5 START=3 END=0
J=6 START=2 END=0
"""
MESH = """name one
numaligns 2
posterior 2
align 0 find 1.5 fine 0.5
reference 0 find
info 0 find 0.1 0.2 -9 -3 : :
align 1 *DELETE* 2
reference 1 it
"""


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, name="a.slf", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_records(tmp_path / name, **options))

    return write_and_read


def compute_relative_scores(record):
    hypotheses = best_hypotheses(record)
    return dict(
        zip(hypotheses.texts, hypotheses.log_shares - hypotheses.log_shares[0], strict=True)
    )


@pytest.mark.parametrize("content", [LINK_WORDS_SLF, NODE_WORDS_SLF])
@pytest.mark.parametrize(("header", "unit"), [("", 1), ("base=10\n", math.log(10))])
def test_slf_scores(read_content, content, header, unit):
    [record] = read_content(header + content)
    assert (record.text, record.transcribed, record.extra["utterance"]) == ("find", False, "call 1")
    expected = {"find": 0, "find it": -1, "fine": -3 * unit, "fine it": -3 * unit - 1}
    assert compute_relative_scores(record) == pytest.approx(expected)


def test_slf_with_plain_probabilities(read_content):
    [record] = read_content("base=0 prscale=2 L=2\nJ=0 S=0 E=1 W=a a=0.5\nJ=1 S=0 E=1 W=b r=0.5")
    assert compute_relative_scores(record) == pytest.approx({"a": 0, "b": math.log(0.5)})


@pytest.mark.parametrize(
    ("literal", "word"),
    [
        ('"new york"', "new york"),
        ("didn't", "didn't"),
        ("'em", "'em"),
        (r"\'em", "'em"),
        (r'"a\"b"', 'a"b'),
        (r"caf\303\251", "café"),
        ("c#", "c#"),
    ],
)
def test_slf_words_on_the_first_node(read_content, literal, word):
    [record] = read_content(f"N=2 L=1\nI=0 W={literal} t=0\nI=1 W=!EXIT\nJ=0 S=0 E=1")
    assert record.text == word


def test_slf_escapes_are_in_the_encoding_of_the_file(read_content):
    assert read_content("L=1\nJ=0 S=0 E=1 W=\\311\\317", encoding="gbk")[0].text == "上"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing", "1: no lattice"),
        (LINK_WORDS_SLF.rsplit("J=3", 1)[0], "4: L=4, but 3 are defined"),
        (LINK_WORDS_SLF.replace("J=3", "J=2"), "8: J=2 is defined twice"),
        (LINK_WORDS_SLF.replace("a=-4", "a=nan"), "6: a='nan' is not a finite number"),
        (LINK_WORDS_SLF.replace("a=-4", "a=-4,5"), "6: a='-4,5'"),
        (LINK_WORDS_SLF.replace("W=it", "W=it is"), "7: expected a field"),
        (LINK_WORDS_SLF.replace("E=2 W=it", "W=it"), "7: E= is missing"),
        (LINK_WORDS_SLF.replace("E=2 W=it", "E=0"), "cycle"),
        (LINK_WORDS_SLF.replace("W=it", r"W=\351"), "7: .* give the file's encoding"),
        (NODE_WORDS_SLF.replace("END=4", "END=9"), "11: node 9 is not defined"),
        (NODE_WORDS_SLF.replace("END=4", "END=4 W=found"), "11: .* not that of node 4"),
        ("SUBLAT=digits\n" + LINK_WORDS_SLF, "1: sub-lattices"),
        ("base=0\n" + LINK_WORDS_SLF, "must be a probability"),
        ("J=0 S=0 E=1", "number of links"),
        ("# getcwd: /tmp\nFrames 212", "2: .* write_htk"),
    ],
)
def test_invalid_slf_is_rejected(read_content, content, message):
    with pytest.raises(DataError, match=message):
        read_content(content)


def test_compressed_files_and_directories_are_read(read_content, tmp_path):
    compressed = gzip.compress((LINK_WORDS_SLF + ".\n" + NODE_WORDS_SLF).encode())
    assert len(read_content(compressed, "b.lat.gz")) == 2
    read_content(LINK_WORDS_SLF.replace("call 1", "first"))
    (tmp_path / "._a.slf").write_bytes(b"\0")
    assert [r.extra["utterance"] for r in read_records(tmp_path)] == ["first", "call 1", "call 1"]
    for corrupt in compressed[:-20], compressed[:12] + compressed[20:], b"plain":
        with pytest.raises(DataError, match=r"c\.slf\.gz"):
            read_content(corrupt, "c.slf.gz")


def test_a_record_can_reference_a_lattice_file(read_content):
    [slf_record] = read_content(LINK_WORDS_SLF)
    [record] = read_content('{"text": "find it", "lattice": "a.slf"}', "a.jsonl")
    assert (record.lattice, record.transcribed) == (slf_record.lattice, True)
    with pytest.raises(DataError, match=r"a\.jsonl:1: .*gone\.slf: No such file"):
        read_content('{"lattice": "gone.slf"}', "a.jsonl")


def test_meshes(read_content):
    first, second = read_content(MESH + "numaligns 1\nalign 0 yes 1", "a.mesh")
    assert (first.text, first.transcribed, first.extra["utterance"]) == ("find it", True, "one")
    assert compute_relative_scores(first) == pytest.approx({"find": 0, "fine": -math.log(3)})
    assert (second.text, second.transcribed) == ("yes", False)
    with pytest.raises(DataError, match="one `align` line for each"):
        read_content(MESH.replace("align 1", "align 0"), "a.mesh")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("jazz 1.2 chess 0.6\nposterior 0 1.8", {"jazz": 0.6, "chess": 0.3, "": 0.1}),
        ("jazz 1.2 *DELETE* 0.2\nposterior 0 1.4\ntransposterior 0 1", {"jazz": 0.6, "": 0.4}),
        ("jazz 3 chess 1\nposterior 0 4\nhyps 0 jazz 0 2", {"jazz": 0.75, "chess": 0.25}),
        ("-pau- 1.4 *DELETE* 0.6", {"": 1}),
    ],
)
def test_mesh_column_posteriors(read_content, column, expected):
    [record] = read_content(f"numaligns 1\nposterior 2\nalign 0 {column}", "a.mesh")
    hypotheses = best_hypotheses(record)
    assert dict(zip(hypotheses.texts, hypotheses.weights, strict=True)) == pytest.approx(expected)


def test_an_empty_mesh_is_an_empty_utterance(read_content):
    assert read_content("name one\nnumaligns 0\nposterior 0", "a.mesh")[0].text == ""


@pytest.mark.parametrize(
    ("labels", "text"),
    [
        ("!SIL play <SPOKEN_NOISE> [vocalized-noise] jazz <NOISE> SIL #0", "play jazz"),
        ("SENT-START -pau- play(2) ++GARBAGE++ @reject@ <no-speech> SENT-END", "play"),
        ("!SIL <unk> <city> sil (2) #1 !POINT noise", "<unk> <city> sil (2) #1 !POINT noise"),
    ],
)
def test_non_speech_symbols_are_null_arcs(read_content, labels, text):
    links = [f"J={n} S={n} E={n + 1} W={label}" for n, label in enumerate(labels.split())]
    columns = [f"align {n} {label} 1" for n, label in enumerate(labels.split())]
    assert read_content("\n".join([f"L={len(links)}", *links]))[0].text == text
    assert read_content("\n".join([f"numaligns {len(links)}", *columns]), "a.mesh")[0].text == text


WCN = "request:0:0:2 food:1:0:3\t<=>\t<s>:1:1.0 thai:2:0.75 7:30:3:1\t<=>\tinform-food-thai"


def test_wcn(read_content):
    [record] = read_content(WCN, "a.wcn")
    assert (record.state, record.facets) == (("request", "food"), {"acts": ("inform-food-thai",)})
    assert (record.slots, record.transcribed) == (None, False)
    assert compute_relative_scores(record) == pytest.approx({"thai 7:30": 0, "7:30": -math.log(3)})


SYSTEM_ACTS = [
    {"act": "request", "slots": [["slot", "food"]]},
    {"act": "ask", "slots": [["name", "kai"], ["area", "west"]]},
]
LOG = {
    "turns": [
        {
            "output": {"dialog-acts": SYSTEM_ACTS},
            "input": {
                "live": {"asr-hyps": [{"asr-hyp": "tie", "score": -0.1}]},
                "batch": {"asr-hyps": [], "cnet": [{"arcs": [{"word": "high", "score": 0}]}]},
            },
        }
    ]
}
USER_ACTS = [{"act": "inform", "slots": [["food", "thai"]]}, {"act": "bye", "slots": []}]
LABEL = {"turns": [{"transcription": "thai bye", "semantics": {"json": USER_ACTS}}]}


@pytest.mark.parametrize(
    ("format", "asr_text"), [(None, "tie"), ("dstc2-batch", ""), ("dstc2-cnet", "high")]
)
def test_dstc2_logs(tmp_path, format, asr_text):
    (call := tmp_path / "day" / "call").mkdir(parents=True)
    (call / "log.json").write_text(json.dumps(LOG))
    [unlabelled] = read_records(tmp_path, format)
    assert (unlabelled.text, unlabelled.intent, unlabelled.facets) == (asr_text, None, {})
    (call / "label.json").write_text(json.dumps(LABEL))
    [turn] = read_records(call / "label.json", format)
    assert best_hypotheses(turn).texts == (asr_text,)
    assert (turn.text, turn.intent, turn.slots) == ("thai bye", "bye#inform", (Slot("food", 0, 4),))
    assert (turn.facets, turn.excluded) == ({"acts": ("inform-food-thai", "bye")}, {"acts": ()})
    assert turn.state == ("request", "request-food", "ask", "ask-name", "ask-area", "ask-area-west")
    assert turn.extra["call"] == "day/call"


FUZZ_FRAGMENTS = [*" \n=\"'\\#.:-019", "", "1e99", "1e999", "nan", "²", "\\377", "null", "[]", "{}"]
FUZZ_FRAGMENTS += [
    " I=0",
    " J=9",
    " S=1",
    " E=0",
    " L=0",
    "\nbase=0",
    "\nend=1",
    "\nstart=7",
    " W=x",
]
SAMPLES = [("slf", LINK_WORDS_SLF), ("slf", NODE_WORDS_SLF), ("mesh", MESH), ("wcn", WCN)]
SAMPLES += [("dstc2", json.dumps(LOG)), ("dstc2-cnet", json.dumps(LOG))]


@settings(max_examples=300)
@given(st.sampled_from(SAMPLES), st.randoms(use_true_random=False))
def test_corrupt_files_raise_only_data_error(tmp_path_factory, sample, random):
    format, content = sample
    for _ in range(random.randint(1, 3)):
        offset = random.randrange(len(content))
        content = (
            content[:offset]
            + random.choice(FUZZ_FRAGMENTS)
            + content[offset + random.randrange(6) :]
        )
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_text(content, encoding="utf-8")
    with contextlib.suppress(DataError):
        for record in read_records(path, format):
            assert best_hypotheses(record).weights.sum() == pytest.approx(1)


def test_lattices_of_other_toolkits(corpora):
    assert [record.text for record in read_records(corpora / "formats/slf")] == [
        "the green one right in the middle",
        "it didn't elaborate",
    ]


@pytest.mark.full
def test_dstc2_logs_agree_with_the_extract(corpora):
    extract = [*load_corpus("dstc2_nbest", "train"), *load_corpus("dstc2_nbest", "valid")]
    by_turn = {(record.extra["call"], record.extra["turn"]): record for record in extract}
    turns = list(read_records(corpora / "dstc2/raw"))
    assert len(turns) == 133
    assert turns == [by_turn[record.extra["call"], record.extra["turn"]] for record in turns]
    transcripts = [*load_corpus("dstc2", "train"), *load_corpus("dstc2", "valid")]
    assert [set(r.facets["acts"]) for r in extract] == [set(r.extra["acts"]) for r in transcripts]


def test_dstc2_corpus_from_original_logs(tmp_path, monkeypatch):
    monkeypatch.setenv("SLU_PROB_DATA", str(tmp_path))
    with pytest.raises(DataError, match="unpack DSTC2's original logs"):
        load_corpus("dstc2_nbest", "valid")
    (call := tmp_path / "dstc2/data/day/call").mkdir(parents=True)
    (call / "log.json").write_text(json.dumps(LOG))
    shutil.copytree(call, call.with_name("of another split"))
    (tmp_path / "calls").write_text("day/call\n")
    monkeypatch.setattr(dstc2, "fetch_path", lambda name: tmp_path / "calls")
    assert load_corpus("dstc2_nbest", "valid") == list(read_records(call))


def test_snips_alternatives_are_joined_to_the_matching_utterances(corpora):
    rows = read_csv_rows(corpora / "snips_asr/asr/test.conf.csv")
    pairs = {
        (extract_alphanumeric(row["transcription"]), extract_alphanumeric(row["hypothesis"]))
        for row in rows
    }
    for record in load_corpus("snips_asr", "test"):
        top, *alternatives = (extract_alphanumeric(entry.text) for entry in record.nbest)
        assert alternatives
        assert {(top, alternative) for alternative in alternatives} <= pairs


def extract_alphanumeric(text):
    return "".join(filter(str.isalnum, words(text)))
