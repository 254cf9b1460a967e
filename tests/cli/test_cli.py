import io
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from scipy.special import expit
from support.utterances import ERRANDS

import slu_prob
from slu_prob import example
from slu_prob.cli import main
from slu_prob.cli.demo import REQUESTS
from slu_prob.config import configure_pipeline
from slu_prob.data import write_records
from slu_prob.models import PitmanYorLM
from slu_prob.models.taggers import TAGGERS
from slu_prob.query import create_catalogue

INTENTS = """\
{"text": "play some jazz", "intent": "play"}
{"text": "wake me at six", "intent": "alarm"}
{"text": "two", "intent": "seats", "state": "ask_seats"}
{"text": "two", "intent": "alarm", "state": "ask_time"}
"""


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run the command in a temporary directory. ``error`` is its exit code or error message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    Path("intents.jsonl").write_text(INTENTS)

    def run_command(*arguments, stdin=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(error=exit_info.value.code, stdout=stdout, stderr=stderr)

    return run_command


def test_the_demo_shows_every_stage(run):
    bundled = "".join(path.read_text() for path in Path(example.__file__).parent.glob("*.jsonl"))
    assert sum(request not in bundled for request in REQUESTS) >= 2
    comedy_output, horror_output, *_ = run("demo").stdout.split("\n> ")[1:]
    for expected in "cheer me up", "find_movie", "mood", "comedy (", "SELECT", "title":
        assert expected in comedy_output
    assert "The Shining" in horror_output


def test_parse_prints_the_specified_json_for_each_line(run, model_file):
    example.create_database("films.db")
    lines = "a scary movie\n\nplay Alien\n"
    stdout = run("parse", model_file, "--json", "--database", "films.db", stdin=lines).stdout
    first, *_ = parses = list(map(json.loads, stdout.splitlines()))
    assert [parse["text"] for parse in parses] == lines.splitlines()
    assert set(first["intent"]) == {"name", "probability", "unclear", "out_of_scope"}
    assert set(first["slots"][0]) == {
        "type",
        "start",
        "end",
        "text",
        "value",
        "probability",
        "negated",
    }
    assert first["facets"]["genre"][0]["value"] == "horror"
    assert set(first["facets"]["genre"][0]) == {"value", "probability"}
    assert (first["excluded"], first["tree"]) == ({"genre": []}, None)
    assert set(first["query"]) == {"sql", "parameters"}
    assert "horror" in first["rows"][0]["genre"]


def test_spread_reasons_and_exclusions_are_shown_on_request(run, model_file):
    arguments = "parse", model_file, "cheer me up, but no romance", "--spread", "--explain"
    parse = json.loads(run(*arguments, "--json").stdout)
    [comedy], [explanation] = parse["facets"]["genre"], parse["explanations"]["genre"]
    assert comedy["value"] == explanation["value"] == "comedy"
    assert 0 < comedy["spread"] < 0.5
    log_odds = sum(reason["logit"] for reason in explanation["reasons"])
    assert expit(log_odds) == pytest.approx(comedy["probability"], abs=1e-3)
    output = run(*arguments).stdout
    assert all(part in output for part in ("spread 0.", "why comedy: +", "excluded  romance"))
    assert "why none" in run("parse", model_file, "play Alien", "--explain").stdout


def test_closed_standard_input_is_empty_input(model_file, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(SystemExit, match=r"<stdin>.*empty"):
        main(["parse", str(model_file)])


def test_a_catalogue_is_built_and_replaces_only_a_database_on_request(run, model_file):
    Path("a.csv").write_text("title,genres\nAlien,\"['Horror']\"\nBig,\"['Comedy']\"\n")
    assert "2 rows" in run("catalogue", "a.csv", "-o", "films.db").stderr
    parse = json.loads(
        run("parse", model_file, "no horror", "--database=films.db", "--json").stdout
    )
    assert parse["rows"] == [{"title": "Big", "genres": ["Comedy"]}]
    assert "--replace" in run("catalogue", "intents.jsonl", "-o", "films.db").error
    assert not run("catalogue", "intents.jsonl", "-o", "films.db", "--replace").error
    assert "not a SQLite" in run("catalogue", "a.csv", "-o", "intents.jsonl", "--replace").error
    assert Path("intents.jsonl").read_text() == INTENTS


def test_a_config_selects_the_kind_of_each_template(run):
    Path("own/encoder").mkdir(parents=True)
    Path("own/settings.toml").write_text("""
        tagger.kind = "memm"
        interpreter.tagger.kind = "hmm"
        interpreter.language_model = { order = 2, kind = "pitman_yor" }
        interpreter.encoder.model = "encoder"
    """)
    pipeline = configure_pipeline("own/settings.toml")
    interpreter = pipeline.interpreter
    assert (type(pipeline.tagger), type(interpreter.tagger)) == (TAGGERS["memm"], TAGGERS["hmm"])
    assert (type(interpreter.language_model), interpreter.language_model.order) == (PitmanYorLM, 2)
    assert Path(interpreter.encoder.model) == Path("own/encoder").resolve()
    assert type(configure_pipeline("own/settings.toml", "semicrf").tagger) is TAGGERS["semicrf"]
    assert configure_pipeline(None).interpreter.encoder is None


def test_one_option_makes_the_pipeline_bayesian_and_a_config_adjusts_it(run):
    Path("settings.toml").write_text("interpreter.language_model.order = 2")
    arguments = "train", "intents.jsonl", "-o", "model", "--bayesian"
    assert not run(*arguments, "--config", "settings.toml").error
    pipeline = slu_prob.load("model")
    language_model = pipeline.interpreter.language_model
    assert type(pipeline.tagger) is TAGGERS["hmm"]
    assert (type(language_model), language_model.order) == (PitmanYorLM, 2)
    assert "tagger is hmm" in run(*arguments, "--tagger", "memm").error


def test_markup_and_control_characters_in_input_are_printed_literally(run, model_file):
    assert r"[/bold] :smile: \x1b[2J" in run("parse", model_file, "[/bold] :smile: \x1b[2J").stdout


def test_train_parse_and_evaluate(run):
    Path("settings.toml").write_text("[intent_classifier]\ncost = 5\n")
    arguments = "intents.jsonl", "-o", "model", "--config", "settings.toml", "--seed", 3
    assert not run("train", *arguments).error
    settings = slu_prob.load("model").intent_classifier_.get_params()
    assert (settings["cost"], settings["random_state"]) == (5, 3)
    for state, intent in ("ask_seats", "seats"), ("ask_time", "alarm"):
        parse = json.loads(run("parse", "model", "two", "--state", state, "--json").stdout)
        assert (parse["intent"]["name"], parse["slots"]) == (intent, None)
    assert (
        json.loads(run("evaluate", "model", "intents.jsonl", "--json").stdout)["intent_accuracy"]
        == 1
    )
    assert "100.0%" in run("evaluate", "model", "intents.jsonl").stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "a", ', "JSON"),
        ('{"intent": "play"}', "'text' is missing"),
        ('{"text": "a", "slots": [{"type": "x", "start": 0, "end": 5}]}', "outside the text"),
    ],
)
def test_malformed_input_names_file_line_and_cause_and_writes_nothing(run, line, cause):
    Path("bad.jsonl").write_text(INTENTS + line)
    error = run("train", "bad.jsonl", "-o", "model").error
    assert error.startswith("slu-prob: bad.jsonl:5: ")
    assert cause in error
    assert sorted(path.name for path in Path().iterdir()) == ["bad.jsonl", "intents.jsonl"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("[interpreter.tree]\ndeep = 4", "unknown key 'interpreter.tree.deep'"),
        ("[tagger]\nunknown_share = 0.1", "'tagger.unknown_share' is for tagger.kind = 'hmm'"),
        ("[tagger]\nn_epochs = 'many'", "'tagger.n_epochs': should be a valid integer"),
        ("[tagger.dictionaries]\ncity = 'lost.txt'", "lost.txt"),
        ("[tagger.dictionaries]\ncity = {table = 'a'}", "must have the keys database, table"),
        ("[tagger.dictionaries]\ncity = [1]", "'tagger.dictionaries.city': should be a valid str"),
        ("[values.synonyms.city]\nRoma = ['Rome']", "'city', which is not in the training data"),
        ("[tagger]\nrandom_state = 3", "'tagger.random_state' cannot be set"),
        ("routing = 'both'", "'routing': should be 'staged'"),
        ("[intent_classifier]\ncost = -1", "cost must be a positive number"),
        ("[interpreter.language_model]\nkind = 'katz'", "choose from kneser_ney, pitman_yor"),
        ("[exclusions]\ncues = 'no'", "'exclusions.cues': should be a list"),
        ("tagger = 'hmm'", "'tagger' must be a table"),
        ("\n[tagger", ":2: invalid TOML"),
    ],
)
def test_an_invalid_config_error_names_the_file_and_the_cause(run, settings, cause):
    Path("settings.toml").write_text(settings)
    error = run("train", "intents.jsonl", "-o", "model", "--config", "settings.toml").error
    assert error.startswith("slu-prob: settings.toml:")
    assert cause in error


def test_a_config_loads_dictionaries_patterns_and_synonyms(run):
    write_records(ERRANDS, "errands.jsonl")
    Path("own").mkdir()
    Path("own/cities.txt").write_text("Paris\nRome\nOslo\nLima\nSan Juan\n")
    create_catalogue("own/people.db", [{"names": ["Ann", "Zed"]}, {"names": None}, {"names": []}])
    Path("own/settings.toml").write_text("""
        [tagger]
        patterns = ["write to {contact}"]
        [tagger.dictionaries]
        city = "cities.txt"
        contact = { database = "people.db", table = "items", column = "names" }
        [values.synonyms.city]
        "San Juan, PR" = ["San Juan"]
    """)
    assert not run("train", "errands.jsonl", "-o", "model", "--config", "own/settings.toml").error
    tagger = slu_prob.load("model").tagger_
    assert tagger.dictionaries["contact"] == ["Ann", "Zed"]
    assert tagger.patterns == ["write to {contact}"]
    assert 'city "San Juan" = San Juan, PR' in run("parse", "model", "visit San Juan").stdout


@pytest.mark.parametrize("tagger", TAGGERS)
def test_each_tagger_trains_and_reports_ignored_unlabelled_text(run, tagger):
    records = ERRANDS[:8]
    write_records([*records, slu_prob.Record(text="email Zed")], "errands.jsonl")
    stderr = run("train", "errands.jsonl", "-o", "model", "--tagger", tagger).stderr
    assert type(slu_prob.load("model").tagger_) is TAGGERS[tagger]
    assert "1 intent, 1 slot type from 9 records" in stderr
    assert "left out the text without slot labels" in stderr
    assert ("too few labels" if tagger == "hmm" else "cannot learn") in stderr


def test_pins_frames_and_the_reference_time(run, model_file):
    options = "--pin", "time=tomorrow", "--pin", "title@5:9", "--now", "2027-01-06T09:00"
    options += "--k-best", 3, "--alternatives", 0.01
    parse = json.loads(run("parse", model_file, "show 1917 tomorrow", *options, "--json").stdout)
    assert len(parse["frames"]) == 3
    for prediction in parse, *parse["frames"]:
        values = {(slot["type"], slot["value"]) for slot in prediction["slots"]}
        assert {("title", "1917"), ("time", "2027-01-07")} <= values
    output = run("parse", model_file, "show 1917 tomorrow", *options).stdout
    assert all(part in output for part in ("alternatives", "frame 3", "= 2027-01-07"))
    unpinned = run("parse", model_file, "play Alien", "--pin", "=alien", "--intent", "find_movie")
    assert "find_movie (>0.99)" in unpinned.stdout
    assert '"Alien"' not in unpinned.stdout


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--pin=time", "should read TYPE=WORDS"),
        ("--pin=time=six", "are not in"),
        ("--pin=time=two", "write time@0:3 or time@7:10"),
        ("--pin=hour=at", "unknown to this tagger"),
        ("--pin=time@7:99", "offsets"),
        ("--intent=fly", "unknown intent 'fly'"),
    ],
)
def test_an_invalid_pin_or_intent_gives_one_error_message(run, model_file, option, cause):
    assert cause in run("parse", model_file, "two at two", option).error


def test_training_never_overwrites_data(run):
    assert "is not a model" in run("train", "intents.jsonl", "-o", "intents.jsonl").error
    assert Path("intents.jsonl").read_text() == INTENTS


def test_a_path_that_the_os_rejects_gives_one_error_message(run):
    name = "x" * 300
    assert "too long" in run("parse", name, "play jazz").error
    assert "too long" in run("train", "intents.jsonl", "-o", name).error


def test_a_read_only_directory_is_rejected_before_training(run, monkeypatch):
    monkeypatch.setattr("os.access", lambda *_: False)  # root ignores file permissions
    assert "read-only" in run("train", "intents.jsonl", "-o", "model").error


def test_an_empty_database_name_is_not_ignored(run):
    run("train", "intents.jsonl", "-o", "model")
    assert "no such database" in run("parse", "model", "two", "--database", "").error


def test_text_outside_the_outputs_encoding_is_escaped(run, monkeypatch):
    run("train", "intents.jsonl", "-o", "model")
    output = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr("sys.stdout", output)
    assert not run("parse", "model", "恐怖").error
    assert rb"\u6050\u6016" in output.buffer.getvalue()


def test_a_warning_that_every_fold_repeats_is_shown_once(run):
    records = [{"text": text, "facets": {"genre": [text]}} for text in ("war", "crime", "music")]
    Path("facets.jsonl").write_text("\n".join(map(json.dumps, records)))
    Path("settings.toml").write_text("[interpreter]\nfeatures = ['lm']")
    stderr = run("train", "facets.jsonl", "-o", "model", "--config", "settings.toml").stderr
    assert stderr.count("insufficient data") == 1


def test_data_list_and_convert(run):
    assert "movie_genre" in run("data", "list").stdout
    Path("tags.bio").write_text("play O\njazz B-genre\n")
    assert not run("data", "convert", "tags.bio", "-o", "tags.jsonl").error
    assert json.loads(Path("tags.jsonl").read_text())["slots"] == [
        {"type": "genre", "start": 5, "end": 9}
    ]


@pytest.mark.parametrize(
    ("corpus", "intent_accuracy", "slot_f1"),
    [("atis", 0.96, 0.9), pytest.param("snips", 0.97, 0.87, marks=pytest.mark.full)],
)
def test_public_corpora(run, corpora, corpus, intent_accuracy, slot_f1):
    assert not run("train", corpora / corpus / "train", "-o", "model").error
    scores = json.loads(run("evaluate", "model", f"corpus:{corpus}/valid", "--json").stdout)
    assert scores["intent_accuracy"] > intent_accuracy
    assert scores["slot_f1"] > slot_f1


@pytest.mark.full
def test_movie_genre(run, corpora):
    train, documents, test = (f"corpus:movie_genre/{s}" for s in ("train", "documents", "test"))
    assert not run("train", train, "--documents", documents, "-o", "model").error
    assert (
        json.loads(run("evaluate", "model", test, "--json").stdout)["facet_error"]["genre"] < 0.117
    )
