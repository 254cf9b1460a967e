"""Mutations of valid input, which each parser must either accept or reject with `DataError`."""

import json
import re
from contextlib import suppress
from zipfile import ZipFile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from slu_prob.cli.pins import parse_pin
from slu_prob.config import configure_pipeline
from slu_prob.data import DataError, best_hypotheses, read_records, tree_of
from slu_prob.models.features.patterns import Patterns
from slu_prob.models.lm.arpa import read_arpa
from slu_prob.query import TableMapping

# Edge cases for parsers: delimiters, extreme numbers, unusual characters, and wrong types.
FUZZ_FRAGMENTS = [
    *("", " ", "\n", "\n\n", "\t", "\r", *"[]{}()\"'\\:;,=#@|.-*?", "<=>", "[" * 2000, "(" * 2000),
    *("0", "-1", "7", "1e308", "1e999", "nan", "NaN", "-inf", "9" * 12, "9" * 400, "9" * 5000),
    *("\x00", "\x1c", "\x85", "\u200b", "\u0301", "\ufeff", "\udcff", "²", "٣", "İ", "中", "："),
    *("null", "true", "[]", "{}", '""', '" "', "[[]]", '{"a": 1}', '"\\ud800"', '"\\u0000"'),
    *("O", "B-", "I-x", "text", "self", "\\377", "1979-05-27"),
]
TOKEN_PATTERN = re.compile(r'"[^"\n]*"|-?\d[\d.]*|\w+|.', re.DOTALL)
TREE = "[IN:PLAY play [SL:SONG [IN:FIND it ] ] ]"
RECORDS = [
    {"text": "play it", "intent": "play", "slots": [{"type": "song", "start": 5, "end": 7}]},
    {"text": "play it", "tree": TREE, "weight": 2, "facets": {"a": ["b"]}, "state": ["s"]},
    {"utt": "at five", "annot_utt": "at [time : five]"},
    {"nbest": [["a b", -1.5], {"text": "a", "score": -2}]},
    {"confusion_network": [{"a": 0.5}, [["b", 0.9]], [{"word": "c", "score": -0.1}]]},
    {"lattice": {"arcs": [[0, 1, "a", -1], [1, 2, None, 0]], "start": 0}},
    {"lattice": "other.slf"},
]
ACTS = [{"act": "inform", "slots": [["food", "thai"]]}]
ASR_OUTPUT = {
    "live": {"asr-hyps": [{"asr-hyp": "thai", "score": -0.5}]},
    "batch": {"cnet": [{"arcs": [{"word": "thai", "score": -0.1}]}]},
}
DSTC2_FILES = {
    "log.json": json.dumps({"turns": [{"input": ASR_OUTPUT, "output": {"dialog-acts": ACTS}}]}),
    "label.json": json.dumps({"turns": [{"transcription": "thai", "semantics": {"json": ACTS}}]}),
}
SLF = (
    "U=one\nbase=10 lmscale=2 wdpenalty=-1 start=0\nN=3 L=2\nI=0 W=a\nI=1\nI=2 W='c d'\n"
    'J=0 S=0 E=1 W="b\\303\\251" a=-1.5 l=-2\nJ=1 S=1 E=2 a=-3\n'
)
MESH = "name x\nnumaligns 2\nposterior 1\nalign 0 a 0.9 b 0.1\nalign 1 c 1\nreference 0 a\n"
CSV = (
    "text,intent,weight,facet: genre,state,slots,annotation,partial\n"
    'a b,go,2,x|y,"[""s""]","[{""type"": ""t"", ""start"": 0, ""end"": 1}]",,yes\n'
    "c d,go,,,,,c [t : d],\n"
)
ARPA = (
    "\\data\\\nngram 1=3\nngram 2=2\n\n\\1-grams:\n-99\t<s>\t-0.5\n-0.3\ta\t-0.2\n-0.3\t</s>\n\n"
    "\\2-grams:\n-0.1\t<s> a\n-0.2\ta </s>\n\n\\end\\\n"
)
CONFIG = (
    'routing = "joint"\nrandom_state = 1\n[tagger]\nkind = "semicrf"\npatterns = ["to {city}"]\n'
    '[tagger.dictionaries]\ncity = ["Rome"]\nname = "names.txt"\n[intent_classifier]\ncost = 0.5\n'
    '[intent_classifier.encoder]\nmodel = "folder"\n[values.synonyms.city]\nRoma = ["Rome"]\n'
)
MAPPING = (
    'table = "films"\nlimit = 5\norder = ["-year"]\nfacets.genre = "kind"\n[slots.actor]\n'
    'column = "name"\njoin = [{table = "a", column = "b", references = "c"}]\nvalues = {x = "y"}\n'
)

WORKBOOK = {
    "sheet.xml": '<worksheet><sheetData><row r="1"><c r="A1" t="s"><v>0</v></c>'
    '<c r="B1" t="s"><v>1</v></c><c r="C1" t="s"><v>2</v></c></row><row r="2">'
    '<c r="A2" t="inlineStr"><is><t>play it</t></is></c><c r="B2" s="1"><v>7</v></c>'
    '<c r="C2"><f>1+1</f><v>2</v></c></row><row r="3"><c r="A3" t="b"><v>1</v></c></row>'
    '</sheetData><mergeCells><mergeCell ref="B2:B3"/></mergeCells></worksheet>',
    "sharedStrings.xml": "<sst><si><t>text</t></si><si><t>intent</t></si><si><t>weight</t></si>"
    "</sst>",
    "styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs>'
    "</styleSheet>",
    "workbook.xml": '<workbook xmlns:r="relationships"><sheets><sheet name="s" r:id="a"/></sheets>'
    "</workbook>",
    "workbook.xml.rels": '<Relationships><Relationship Id="a" Type="/worksheet" '
    'Target="sheet.xml"/></Relationships>',
}
ROOT_RELATIONSHIPS = (
    '<Relationships><Relationship Id="a" Target="xl/workbook.xml" Type="http://schemas.'
    'openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>'
)


def make_reader(format):
    def read_file(path):
        for record in read_records(path.parent if format == "seq" else path, format):
            tree_of(record)
            best_hypotheses(record)

    return read_file


def read_workbook(path):
    """Zip the parts after mutation, so that the archive's checksums are valid, and read them."""
    with ZipFile(path.with_name("in.xlsx"), "w") as archive:
        archive.writestr("_rels/.rels", ROOT_RELATIONSHIPS)
        for name in WORKBOOK:
            archive.write(path.with_name(name), f"xl/{'_rels/' * name.endswith('.rels')}{name}")
    make_reader(None)(path.with_name("in.xlsx"))


def read_text(path):
    return path.read_bytes().decode(errors="surrogateescape")


def read_pattern(path):
    try:
        Patterns([read_text(path)], ["city"], ["time"])
    except ValueError as error:  # a pattern is a setting
        if "pattern" not in str(error):
            raise
        raise DataError(repr(error)) from None


# Each parser with its valid files. The parser is called with the path of the first file.
PARSERS = {
    **{
        f"jsonl-{n}": (make_reader("jsonl"), {"in": json.dumps(record), "other.slf": SLF})
        for n, record in enumerate(RECORDS)
    },
    "conll": (
        make_reader("conll"),
        {"in": "# intent = go\nto O\nNew B-city\nYork E-city\n\na O\n"},
    ),
    "conll-tag-first": (make_reader("conll"), {"in": "O\tto\nB-city\tNew York\n"}),
    "seq": (make_reader("seq"), {"seq.in": "to Rome\n", "seq.out": "O B-city\n", "label": "go\n"}),
    "massive": (make_reader("massive"), {"in": "wake me at [time : five am] [date : today]\n"}),
    "top": (make_reader("top"), {"in": f"play it\t{TREE}\n{TREE}\n"}),
    "top-table": (make_reader("tsv"), {"in": f"utterance\tsemantic_parse\nplay it\t{TREE}\n"}),
    "csv": (make_reader("csv"), {"in": CSV}),
    "xlsx": (read_workbook, WORKBOOK),
    "text": (make_reader(None), {"in.txt": "play it\n\nstop\n"}),
    "slf": (make_reader("slf"), {"in": SLF}),
    "mesh": (make_reader("mesh"), {"in": MESH}),
    "wcn": (make_reader("wcn"), {"in": "ask:1:2 <=> a:1:0.9 b:1:0.1 <=> inform-food-thai;bye\n"}),
    "dstc2": (make_reader("dstc2"), DSTC2_FILES),
    "dstc2-cnet": (make_reader("dstc2-cnet"), DSTC2_FILES),
    "arpa": (read_arpa, {"in": ARPA}),
    "config": (configure_pipeline, {"in": CONFIG, "names.txt": "Nora\n"}),
    "mapping": (TableMapping.from_toml, {"in": MAPPING}),
    "pin-words": (lambda path: parse_pin(read_text(path), "at five am"), {"in": "time=five am"}),
    "pin-offsets": (lambda path: parse_pin(read_text(path), "at five am"), {"in": "time@3:7"}),
    "pattern": (read_pattern, {"in": r"(from|to) {city} at \d{1,2} [ap]m {time}"}),
    "pattern-groups": (read_pattern, {"in": r"at (?P<time>\d+(?::\d\d)?)\b"}),
}


def mutate_files(files, random):
    """Return `files` with a few token ranges of one file replaced, inserted or deleted."""
    name = random.choice(list(files))
    tokens = TOKEN_PATTERN.findall(files[name])
    for _ in range(random.choice([1, 1, 2, 3])):
        start = random.randrange(len(tokens))
        stop = start + random.choice([0, 1, 1, 1, 1, 2, 3, 8, len(tokens)])
        tokens[start:stop] = [
            random.choice(random.choice([FUZZ_FRAGMENTS, FUZZ_FRAGMENTS, tokens]))
        ]
    return files | {name: "".join(tokens)}


def write_and_parse(parse, files, directory):
    for name, text in files.items():
        (directory / name).write_bytes(text.encode(errors="surrogateescape"))
    parse(directory / next(iter(files)))


def test_a_workbook_with_an_out_of_range_date_raises_data_error(tmp_path):
    sheet = WORKBOOK["sheet.xml"].replace("<v>7<", "<v>-1e15<")
    with pytest.raises(DataError, match=r"in\.xlsx"):
        write_and_parse(read_workbook, WORKBOOK | {"sheet.xml": sheet}, tmp_path)


@pytest.mark.parametrize("n_examples", [60, pytest.param(1500, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", PARSERS)
def test_corrupt_input_raises_only_data_error(name, n_examples, tmp_path):
    parse, files = PARSERS[name]
    write_and_parse(parse, files, tmp_path)

    @settings(max_examples=n_examples, suppress_health_check=list(HealthCheck))
    @given(st.randoms(use_true_random=True).map(lambda random: mutate_files(files, random)))
    def check_mutation(mutated_files):
        with suppress(DataError):
            write_and_parse(parse, mutated_files, tmp_path)

    check_mutation()
