"""Bracket notation, and tables in CSV, TSV and Excel files."""

import contextlib
import csv
import io
import json
import re
import zipfile

import openpyxl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from slu_prob.data import DataError, Record, Slot, read_records
from slu_prob.data.formats import sheet_xml
from slu_prob.data.formats.brackets import parse_brackets

ALARM_RECORD = Record(text="wake me at 5:30, Jo", intent="NA", slots=[Slot("time", 11, 15)])
ANNOTATED = "wake me at [time : 5:30], Jo"


@pytest.fixture
def read_content(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_and_read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode())
        return list(read_records(name, **options))

    return write_and_read


def read_workbook(directory, merged_range=None, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merged_range:
            sheet.merge_cells(merged_range)
    workbook.save(directory / "a.xlsx")
    return list(read_records(directory / "a.xlsx"))


def test_massive_lines_are_read_from_plain_text_or_json(read_content):
    line = json.dumps({"utt": ALARM_RECORD.text, "annot_utt": ANNOTATED, "intent": "NA"})
    assert (
        read_content("a.jsonl", line)
        == read_content("a.txt", line, format="massive")
        == [ALARM_RECORD]
    )
    assert read_content("a.txt", ANNOTATED, format="massive") == [ALARM_RECORD.replace(intent=None)]
    with pytest.raises(DataError, match="looks like massive"):
        read_content("a.txt", ANNOTATED)


def test_slots_index_the_plain_text_whatever_the_spacing():
    text, slots = parse_brackets("[date : 明天] 去 [city : 上海] 上海", "明天去上海 上海")
    assert (text, slots) == ("明天去上海 上海", [Slot("date", 0, 2), Slot("city", 3, 5)])


@pytest.mark.parametrize(
    ("annotation", "text", "cause"),
    [
        ("at [time : five", None, "not part of"),
        ("at [five]", None, "not part of"),
        ("[a : [b : c]]", None, "not part of"),
        ("[small](size [tea](drink)", None, r"expected \(entity\)"),
        ("at [time : ]", None, "needs a name and words"),
        ("at [time : five]", "at six", "but the text is 'at six'"),
    ],
)
def test_invalid_brackets_are_rejected(annotation, text, cause):
    with pytest.raises(DataError, match=cause):
        parse_brackets(annotation, text)


@pytest.mark.parametrize(
    "content",
    [
        f'annot_utt,intent\n"{ANNOTATED}",NA\n',
        f"\ufeffMy table;\r\n\r\n Intent ;Annot Utt;\r\nNA;{ANNOTATED};\r\n;;\r\n",
        f"Label\tUtterance\tAnnotation\nNA\t{ALARM_RECORD.text}\t{ANNOTATED}",
        'Examples\n,Query\nannotated,Category\n"wake me at [5:30](time), Jo",NA',
        f"```csv\nannot_utt|intent\n{ANNOTATED}|NA\n```\n",
    ],
)
def test_table_layout_variants_give_the_same_record(read_content, content):
    assert read_content("a.csv", content) == read_content("a.tsv", content) == [ALARM_RECORD]


def test_columns_of_other_fields(read_content):
    content = 'Text,state,weight,facet:genre,partial,Source\n"a\nb",x|y,2.5,[],TRUE,web\nc,,,war\n'
    fields = {"state": ["x", "y"], "weight": 2.5, "partial": True, "Source": "web"}
    assert read_content("a.csv", content) == [
        Record(text="a\nb", facets={"genre": []}, **fields),
        Record(text="c", facets={"genre": ["war"]}),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n", "a.csv:1: no header"),
        ("text,Text\n", "a.csv:1: 2 columns are named 'text'"),
        ('text,intent\n"a\nb",c\nhi, you,greet\n', "a.csv:4: 'greet' is beyond"),
        ("title\ntext,intent\n,greet\n", "a.csv:3: the row has no text"),
        ('text\n"open\nnext\n', "a.csv:2: unexpected end"),
        ("text;weight\nhi;1,234\n", "a.csv:2: 'weight': '1,234' is not a number"),
        ("text\nat [time : five]\n", "a.csv:2: .*name the column annot_utt"),
        ("text\nplay [Nora](artist)\n", "a.csv:2: .*name the column annot_utt"),
        ("text,intent\n#NAME?,add\n", "a.csv:2: .*spreadsheet's error #NAME"),
        ('text,facet:size\nhi,"1,5"\n', "a.csv:2: 'facet:size': '1,5' may be one value"),
    ],
)
def test_table_errors_name_the_row(read_content, content, message):
    with pytest.raises(DataError, match=message):
        read_content("a.csv", content)


@pytest.mark.parametrize(
    "cell",
    ["war|sci fi|", "war, sci fi", "war; sci fi", "['war', 'sci fi']", "['war' 'sci fi']"],
)
def test_a_facet_with_several_values(read_content, cell):
    [record] = read_content("a.csv", f'TEXT;Facet: GENRE;Weight\nhi;"{cell}";1,5\n')
    assert record == Record(text="hi", facets={"genre": ["war", "sci fi"]}, weight=1.5)


def test_brackets_are_literal_if_there_is_a_slots_column(read_content):
    assert read_content("a.csv", "text,slots\nat [time : five],\n") == [
        Record(text="at [time : five]")
    ]


def test_offsets_count_a_cell_s_leading_spaces(read_content):
    slots = "[{'type': 'x', 'start': 2, 'end': 4}]"
    [record] = read_content("a.csv", f'text,slots\n  hi you,"{slots}"\n')
    assert record.text[2:4] == "hi"


def test_a_label_that_is_also_a_heading_is_not_the_header(read_content):
    records = read_content("a.csv", "Message,Intent\nwho won,query\nsend it,text\n")
    assert [record.intent for record in records] == ["query", "text"]


def test_a_document_may_exceed_the_csv_field_size_limit(read_content):
    [record] = read_content("a.csv", f"title,plot\nLong,{'a' * 200_000}\n")
    assert (len(record.text), record.extra) == (200_000, {"title": "Long"})


def test_only_a_total_that_equals_the_column_sum_is_skipped_and_it_is_logged(read_content, caplog):
    table = "Report\ntext,intent,weight\ntotal,ask,2\nhi,greet,1.5\nTotal,,{}\n"
    assert [record.text for record in read_content("a.csv", table.format(3.5))] == ["total", "hi"]
    assert len(read_content("b.csv", table.format(9) + "bye,leave,1\n")) == 4
    assert "a.csv:2: this row is read as the header; rows skipped above it: 1" in caplog.messages
    assert "a.csv:5: skipped a row of totals" in caplog.messages
    assert "b.csv:5: read as data" in caplog.text
    with pytest.raises(DataError, match=r"c\.csv:5: the last row looks like totals"):
        read_content("c.csv", table.format(9))


@pytest.mark.parametrize(
    "content",
    [
        "hi,greet\nwho won,query\nbye,leave",  # no header
        "hi;greet\ntext;intent\nwhen;ask",  # sorted with its header
        "hi\nhello\nhey\nquestion\nbye",
    ],
)
def test_data_above_the_header_is_rejected(read_content, tmp_path, content):
    with pytest.raises(DataError, match=r"a\.csv:1: this row looks like data"):
        read_content("a.csv", content)
    with pytest.raises(DataError, match=r"\[s\]:1: this row looks like data"):
        read_workbook(tmp_path, s=[re.split("[,;]", line) for line in content.split("\n")])


@pytest.mark.parametrize(
    "notes",
    [
        "Our data, 2020",
        "Author:,Jo",
        "# intents,v2",
        "Exported,2020-01-31",
        "Author,Jo\nYear,2020\n",
    ],
)
def test_notes_above_the_header_are_skipped(read_content, notes):
    assert read_content("a.csv", f"{notes}\ntext,intent\nhi,a") == [Record(text="hi", intent="a")]


@pytest.mark.parametrize(
    ("header", "field"),
    [("text,category,label", "intent"), ("message,Question,x", "text"), ("review,plot,x", "text")],
)
def test_equally_likely_headings_are_rejected(read_content, header, field):
    with pytest.raises(DataError, match=f"a.csv:1: either .* rename the intended one to {field}"):
        read_content("a.csv", f"{header}\na,b,c")


@pytest.mark.parametrize("header", ["question,text,label,label_text", "plot,query,category,intent"])
def test_the_more_specific_heading_takes_precedence(read_content, header):
    [record] = read_content("a.csv", f"{header}\na,b,c,d")
    assert (record.text, record.intent) == ("b", "d")


def test_workbooks_give_every_table_and_log_skipped_sheets(tmp_path, caplog):
    first = [["Alarms"], [], [None, "annot_utt", "intent"], [None, ANNOTATED, "NA"]]
    glossary = [["intent", "description"], ["NA", "not applicable"]]
    second = [["text", "intent"], [5, 7]]
    records = read_workbook(tmp_path, a=first, notes=[["#DIV/0!"]], b=second, key=glossary)
    assert records == [ALARM_RECORD, Record(text="5", intent="7")]
    assert "skipped sheet 'notes'" in caplog.text
    assert "skipped sheet 'key'" in caplog.text


def test_a_merged_label_covers_its_rows(tmp_path):
    rows = [["text", "intent"], ["hi", "greet"], ["hello"], ["so"]]
    records = read_workbook(tmp_path, merged_range="B2:B3", a=rows)
    assert [record.intent for record in records] == ["greet", "greet", None]


def test_workbook_errors(tmp_path, read_content):
    with pytest.raises(DataError, match=r"a\.xlsx\[s\]:3: the row has no text"):
        read_workbook(tmp_path, s=[[], ["text", "intent"], [None, "greet"]])
    with pytest.raises(DataError, match=r"\[s\]:2: .*#N/A"):
        read_workbook(tmp_path, s=[["text", "intent"], ["hi", "#N/A"]])
    with pytest.raises(DataError, match="cannot be read as a workbook"):
        read_content("b.xlsx", "text\nhi\n")


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|", ", "])
@pytest.mark.parametrize(
    "table",
    [
        'text,intent\n"play jazz,play\nset an alarm,alarm\nplay the 12",play\nhi,greet',
        'text,intent\n"play jazz,play\nplay the 12",play',
        'intent,text\nplay,"play jazz\n\nplay,play the 12"',
        'id,text,intent\n1,"play jazz,play\n2,hi,\n3,play the 12",play',
        'text,intent,notes\n"play jazz,play\nplay the 12",play',
        'text,intent\n"play jazz,play\nhi,greet"',
        'text,intent\n"play jazz,\nplay 12",x',
        'text,intent\n"play jazz,play\nsay hi",greet',
        'text,intent\n"play jazz,play music\nplay the 12",play',
        'text,intent\n"play jazz,\nplay 12",x\nhi,greet\n"play blues,\nplay 7",x',
    ],
)
def test_stray_quotes_that_would_merge_rows_are_rejected(read_content, table, delimiter):
    with pytest.raises(DataError, match=r"a\.csv:2: quotes make one cell .* separate rows"):
        read_content("a.csv", table.replace(",", delimiter))


@pytest.mark.parametrize(
    ("text", "quoting"),
    [
        ("Hello,\nI need help,\nthanks, Jo", csv.QUOTE_MINIMAL),
        ("Well, hello\nyes, you", csv.QUOTE_MINIMAL),
        ("pay 1,000\nor 2,000", csv.QUOTE_MINIMAL),
        ('a,b\n"c",d', csv.QUOTE_MINIMAL),
        ("one\ntwo,three\nfour\nfive\nsix", csv.QUOTE_MINIMAL),
        ("a,b\nc,d", csv.QUOTE_ALL),
        ("Hi, Jo\nsee page 12", csv.QUOTE_MINIMAL),
    ],
)
def test_a_quoted_cell_may_have_several_lines(read_content, caplog, text, quoting):
    content = io.StringIO()
    csv.writer(content, quoting=quoting).writerows([["text", "intent"], [text, "a"], ["hi", "b"]])
    assert [record.text for record in read_content("a.csv", content.getvalue())] == [text, "hi"]
    assert not caplog.text


@pytest.mark.parametrize(
    ("title", "is_read"),
    [
        *((title, False) for title in ("test", "Dev", "Validation set", "atisTest", "held-out 2")),
        *((title, True) for title in ("latest", "devices", "train+dev", "speed_test")),
    ],
)
def test_a_held_out_sheet_is_read_only_if_it_is_alone(tmp_path, caplog, title, is_read):
    sheet = {title: [["text", "intent"], ["how fast", "speed_test"]]}
    assert len(read_workbook(tmp_path, **sheet)) == 1
    assert not caplog.text
    assert len(read_workbook(tmp_path, first=[["text"], ["hi"]], **sheet)) == 1 + is_read
    assert "sheets read: 'first'" in caplog.text
    assert (f"skipped sheet {title!r}" in caplog.text) != is_read


@pytest.mark.parametrize(
    ("header", "texts"),
    [
        (["text", "intent"], ["Hello,I need help\nmy card is lost", "it costs 3,50\nis that so"]),
        (["intent", "text"], ["hello\nI need help,thanks", "it costs\n3,50 euros"]),
        (["text"], ["hello\nthere", "good\nbye"]),
    ],
)
def test_cells_whose_lines_are_unlike_rows_give_one_warning(read_content, caplog, header, texts):
    content = io.StringIO()
    writer = csv.DictWriter(content, header, extrasaction="ignore")
    writer.writeheader()
    writer.writerows({"text": text, "intent": "ask"} for text in texts)
    assert [record.text for record in read_content("a.csv", content.getvalue())] == texts
    [message] = caplog.messages
    assert re.match(r"a\.csv:2: quotes make one cell .*: 2", message)


@pytest.mark.parametrize("rows", ["hi,1\ntotal,1\nbye,0", "hi,1\nbye,2\nTotal,2"])
def test_an_utterance_that_is_the_word_total_may_have_a_numeric_label(read_content, rows):
    assert len(read_content("a.csv", f"text,label\n{rows}")) == 3


def test_a_cell_that_ends_in_a_size_is_accepted_only_if_the_file_quotes_other_cells(read_content):
    content = 'text,intent\n"Hi,\na table for 2",book\n"yes, please",confirm'
    assert len(read_content("a.csv", content)) == 2
    with pytest.raises(DataError, match="separate rows"):
        read_content("a.csv", 'text\n"hi\na nail of 5"')


@pytest.mark.parametrize(
    ("titles", "expected"),
    [
        (["train", "dev", "Test set"], ["Test set"]),
        (["data", "validation"], ["validation"]),
        (["Training data", "new"], ["new"]),
        (["Train tickets", "Hotels"], ["Train tickets", "Hotels"]),
        (["train"], ["train"]),
    ],
)
def test_holdout_reading_selects_the_test_sheets(tmp_path, titles, expected):
    read_workbook(tmp_path, **{title: [["text"], [f"in {title}"]] for title in titles})
    records = read_records(tmp_path / "a.xlsx", holdout=True)
    assert [record.text.removeprefix("in ") for record in records] == expected


def test_a_path_may_name_a_sheet(tmp_path):
    read_workbook(tmp_path, train=[["text"], ["a"]], Test=[["text"], ["b"]])
    assert list(read_records(tmp_path / "a.xlsx[test]")) == [Record(text="b")]
    assert list(read_records(tmp_path / "a.xlsx[train]", holdout=True)) == [Record(text="a")]
    with pytest.raises(DataError, match=r"no sheet 'dev'; choose from .*'train', 'Test'"):
        list(read_records(tmp_path / "a.xlsx[dev]"))


@contextlib.contextmanager
def edit_workbook(path):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet("data")
        sheet.write_column("A1", ["text", "hi"])
        sheet.write("B1", "intent")
        yield workbook, sheet


@pytest.mark.parametrize("method", ["hide", "very_hidden"])
def test_a_hidden_sheet_is_not_loaded(tmp_path, caplog, method):
    with edit_workbook(tmp_path / "a.xlsx") as (workbook, _):
        sheet = workbook.add_worksheet("old")
        sheet.write_column("A1", ["text", "bye"])
        sheet.write("XFD5000", "x")
        getattr(sheet, method)()
    assert [record.text for record in read_records(tmp_path / "a.xlsx")] == ["hi"]
    assert "sheets read: 'data'; skipped sheet 'old': it is hidden" in caplog.text


def test_number_formats_keep_padding_and_units_but_not_rounding(tmp_path):
    cases = [
        (7, "000", "007"),
        (1234, "000", "1234"),
        (21341234, "00000\\-0000", "02134-1234"),
        (0.5, 9, "50%"),  # a built-in format
        (0.07, "0.0%", "7%"),
        (0.875, "0%", "87.5%"),
        (50, '0"%"', "50%"),
        (20, '"$"#,##0.00_);[Red]("$"#,##0.00)', "$20"),
        (-2.5, "#,##0.00 [$€-407]", "-€2.50"),
        (1250.25, "[$-409]#,##0", "1250.25"),
        ("7", "000", "7"),
    ]
    with edit_workbook(tmp_path / "a.xlsx") as (workbook, sheet):
        sheet.write("C1", "weight")
        sheet.write("C2", 0.5, workbook.add_format({"num_format": "0%"}))
        for row, (value, code, _) in enumerate(cases, 1):
            sheet.write_row(row, 0, [value] * 2, workbook.add_format({"num_format": code}))
    records = list(read_records(tmp_path / "a.xlsx"))
    assert [(r.text, r.intent) for r in records] == [(text, text) for *_, text in cases]
    assert records[0].weight == 0.5


@pytest.mark.parametrize(("cell", "width"), [("B2", 2), ("AB3", 28)])
def test_the_fast_sheet_scan_agrees_with_the_parser(tmp_path, monkeypatch, cell, width):
    workbook = openpyxl.Workbook()
    workbook.active.append(["text", *range(width - 1)])
    workbook.active[cell] = 5
    workbook.save(tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as file:
        fast_scan = sheet_xml._scan_plain_sheet(file.read("xl/worksheets/sheet1.xml"), {})
        monkeypatch.setattr(sheet_xml, "_MAX_BUFFERED_BYTES", 0)
        scan = sheet_xml.WorkbookArchive(file).scan_sheet("Sheet")
    assert (fast_scan.value_count, fast_scan.area) == (scan.value_count, scan.area)


def test_a_formula_without_a_cached_result_is_rejected(tmp_path):
    with pytest.raises(DataError, match=r"\[s\]: cell B2 has a formula without a cached result"):
        read_workbook(tmp_path, s=[["text", "intent"], ["hi", '=LOWER("A")']])
    assert len(read_workbook(tmp_path, s=[["text"], ["hi"]], notes=[["count", "=1+1"]])) == 1
    with edit_workbook(tmp_path / "b.xlsx") as (_, sheet):
        sheet.write_formula("B2", '=LOWER("A")')  # stores the placeholder 0
    with pytest.raises(DataError, match="cell B2 has a formula"):
        list(read_records(tmp_path / "b.xlsx"))


def test_a_formula_gives_its_cached_result(tmp_path):
    with edit_workbook(tmp_path / "a.xlsx") as (_, sheet):
        sheet.write_formula("B2", '=LOWER("A")', None, "a")
    assert list(read_records(tmp_path / "a.xlsx")) == [Record(text="hi", intent="a")]


@pytest.mark.parametrize("cell", ["Z100000", "XFD5000"])
def test_a_distant_value_is_rejected_but_distant_formatting_is_not(tmp_path, cell):
    with edit_workbook(tmp_path / "a.xlsx") as (workbook, sheet):
        sheet.write_blank(cell, None, workbook.add_format({"bold": True}))
    assert list(read_records(tmp_path / "a.xlsx")) == [Record(text="hi")]
    with edit_workbook(tmp_path / "a.xlsx") as (_, sheet):
        sheet.write(cell, " ")
    with pytest.raises(DataError, match=f"cell {cell} is far outside the table"):
        list(read_records(tmp_path / "a.xlsx"))


@settings(deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*'[]:,"\n |a1', "[a : b]", "[]", "{}"]), max_size=16))
def test_any_table_gives_records_or_a_data_error(tmp_path_factory, fragments):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_text("annot_utt,facet:a,slots,weight,text\n" + "".join(fragments))
    with contextlib.suppress(DataError):
        assert all(isinstance(record, Record) for record in read_records(path))
