import json

import openpyxl
import pytest
from support.utterances import make_record

from slu_prob import DataError, Pipeline, read_records
from slu_prob.cli import main
from slu_prob.worksheet import write_worksheet

INTENT_RECORDS = [
    *({"text": f"play some {genre}", "intent": "music"} for genre in ("jazz", "rock", "soul")),
    *({"text": f"wake me at {hour}", "intent": "alarm"} for hour in ("five", "six", "nine")),
]


@pytest.fixture(scope="module")
def intent_pipeline():
    return Pipeline().fit(INTENT_RECORDS)


def get_texts(suggestions):
    return [suggestion.record.text for suggestion in suggestions]


def test_uncertain_texts_rank_first_and_near_duplicates_rank_lower(intent_pipeline):
    first, duplicate = "put the loud radio on right now", "put the loud radio on right now ok"
    ranked = intent_pipeline.suggest(["play some rock", first, duplicate, "wake to jazz"])
    assert get_texts(ranked[:2]) in ([first, "wake to jazz"], [duplicate, "wake to jazz"])
    assert ranked[1].value < min(s.value for s in ranked if "radio" in s.record.text)
    best, second = sorted(intent_pipeline.intent_classifier_.predict_proba(["wake to jazz"])[0])[
        ::-1
    ]
    assert ranked[1].intent_doubt == pytest.approx(1 - (best - second))


def test_duplicates_count_once_and_labelled_or_empty_texts_are_skipped(intent_pipeline):
    pool = ["Stop it", "stop  it", "", "?!", "Play some jazz", INTENT_RECORDS[0]]
    [suggestion] = intent_pipeline.suggest(pool)
    assert (suggestion.record.text, suggestion.n_copies, suggestion.slots) == ("Stop it", 2, None)
    assert len(intent_pipeline.suggest([*pool, {"text": "stop it", "state": "asked"}])) == 2
    assert intent_pipeline.suggest([]) == []
    with pytest.raises(ValueError, match="n must be"):
        intent_pipeline.suggest(pool, 0)


def test_slot_uncertainty_affects_the_ranking(pipeline):
    uncertain, confident = pipeline.suggest(
        ["who directed Alien", "who directed blue velvet sky maybe"]
    )
    assert confident.record.text == "who directed Alien"
    assert uncertain.slot_doubt > confident.slot_doubt + 0.2


@pytest.mark.parametrize("suffix", [".xlsx", ".jsonl"])
def test_worksheet_text_is_stored_literally_and_predictions_are_not_read_as_labels(
    pipeline, tmp_path, suffix
):
    texts = ["=1+1", "+49 30 1234", "@film", "007", "1e5", "明天\x07", "{=A1}", "play [Alien]"]
    path = tmp_path / f"sheet{suffix}"
    pool = [{"text": text, "state": ["a|b", "c"], "id": "0012"} for text in texts]
    write_worksheet(pipeline.suggest(pool), path)
    restored = list(read_records(path))
    assert sorted(r.text for r in restored) == sorted(texts)
    assert {(r.intent, r.slots, r.state, r.extra["id"]) for r in restored} == {
        (None, None, ("a|b", "c"), "0012")
    }
    if suffix == ".xlsx":
        cells = [cell for row in openpyxl.load_workbook(path).active for cell in row if cell.value]
        assert {cell.data_type for cell in cells} == {"s"}


def test_a_worksheet_is_labelled_and_read_back(model_file, tmp_path, capsys):
    def run_suggest(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(["suggest", str(model_file), *map(str, arguments)])
        return exit_info.value.code

    pool, path = tmp_path / "pool.txt", tmp_path / "sheet.xlsx"
    pool.write_text("who directed Alien\n")
    assert run_suggest(pool) == 0
    assert "movie_info" in capsys.readouterr().out
    assert run_suggest(pool, "-o", path) == 0
    workbook = openpyxl.load_workbook(path)
    cells = {header.value: cell for header, cell in zip(*workbook.active, strict=True)}
    cells["intent"].value = cells["guessed_intent"].value
    cells["annot_utt"].value = cells["guessed_slots"].value
    workbook.save(path)
    [labelled], expected = (
        read_records(path),
        make_record("who directed [title: Alien]", "movie_info"),
    )
    assert (labelled.intent, labelled.slots) == (expected.intent, expected.slots)

    before = path.read_bytes()
    assert "already exists and may contain labels" in run_suggest(pool, "-o", path)
    assert path.read_bytes() == before
    assert "must end in" in run_suggest(pool, "-o", tmp_path / "sheet.csv")
    assert "no candidates: every utterance" in run_suggest(pool, path)


def test_a_text_too_long_for_a_cell_is_not_truncated(intent_pipeline, tmp_path):
    suggestions = intent_pipeline.suggest(["jazz " * 7000])
    with pytest.raises(DataError, match="a cell holds at most"):
        write_worksheet(suggestions, tmp_path / "sheet.xlsx")
    write_worksheet(suggestions, tmp_path / "sheet.jsonl")
    assert json.loads((tmp_path / "sheet.jsonl").read_text())["text"] == "jazz " * 7000
