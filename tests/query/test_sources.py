import gzip
import json
import re
from datetime import date

import openpyxl
import pytest

from slu_prob.data import DataError, read_records
from slu_prob.query import Catalogue, TableMapping, create_catalogue, read_items


def write_file(directory, name, text):
    (directory / name).write_text(text)
    return directory / name


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_files_of_each_kind_make_one_list(tmp_path):
    write_file(
        tmp_path, "a.json", json.dumps([{"title": "1917", "genres": ["War"]}, {"year": None}])
    )
    write_file(tmp_path, "b.jsonl", '{"Title": "Up"}\n\n')
    write_file(tmp_path, "c.tsv", "TITLE\tyear\nBig, again\t1988\n")
    write_file(tmp_path, "LICENSE", "not data")
    assert read_items([tmp_path]) == [
        {"title": "1917", "genres": ["War"]},
        {"year": None},
        {"title": "Up"},
        {"title": "Big, again", "year": 1988},
    ]


@pytest.mark.parametrize("preamble", ["", "\ufeff", "Our films, 2020;;;;\n\n"])
def test_a_columns_type_comes_from_all_its_cells(tmp_path, preamble):
    table = """title;year;score;code;cast
        1917;2019;8;007;['Ann', "O'Neil"]
        [REC];N/A;7.5;12;"[""Bob""]"
    """
    assert read_items([write_file(tmp_path, "films.csv", preamble + table)]) == [
        {"title": "1917", "year": 2019, "score": 8.0, "code": "007", "cast": ["Ann", "O'Neil"]},
        {"title": "[REC]", "year": None, "score": 7.5, "code": "12", "cast": ["Bob"]},
    ]


@pytest.mark.parametrize(
    ("preamble", "footer"),
    [
        ("Film,,Money\n", ""),
        ("Film,Film,Money\n", "Total,,3.5\n"),
        ("Exported,today,\n\n", "-,-,-\nGrand total:,,3.5\n"),
    ],
)
def test_group_names_and_totals_are_not_films(tmp_path, caplog, preamble, footer):
    table = f"{preamble}title,year,gross\nTotal Recall,1990,1.5\nUp,2009,2\n{footer}"
    assert read_items([write_file(tmp_path, "a.csv", table)]) == [
        {"title": "Total Recall", "year": 1990, "gross": 1.5},
        {"title": "Up", "year": 2009, "gross": 2},
    ]
    assert "rows skipped above it: 1" in caplog.text


@pytest.mark.parametrize("first_cell", ["0", "x"])
def test_a_header_with_an_empty_cell_is_detected(tmp_path, first_cell):
    items = read_items(
        [write_file(tmp_path, "a.csv", f",title,genre\n{first_cell},Big,war\ny,Up,war\n")]
    )
    assert [item["title"] for item in items] == ["Big", "Up"]


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.txt", "a.xlsx", "a.xlsx.gz"])
def test_every_table_format_gives_the_same_items(tmp_path, name):
    rows = [["title", "weight", "date"], ["Big", 1.125, date(1988, 6, 3)], ["Up", 2, None]]
    content = b"title|weight|date\nBig|1.125|1988-06-03\nUp|2|\n"
    if "xlsx" in name:
        content = write_workbook(tmp_path / "source.xlsx", films=rows).read_bytes()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert read_items([tmp_path / name]) == [
        {"title": "Big", "weight": 1.125, "date": "1988-06-03"},
        {"title": "Up", "weight": 2},
    ]


def test_a_directory_gives_every_table_and_logs_other_entries(tmp_path, caplog):
    write_file(tmp_path, "a.csv", "title,year\nBig,1988\n")
    write_workbook(tmp_path / "b.xlsx", films=[["Title", "Year"], ["Up", 2009]])
    (tmp_path / "c.csv.gz").write_bytes(gzip.compress(b"title,year\nAlien,1979\n"))
    for name in "d.parquet", "~$b.xlsx", "._a.csv":
        write_file(tmp_path, name, "\0")
    (tmp_path / "old").mkdir()
    assert [item["year"] for item in read_items([tmp_path])] == [1988, 2009, 1979]
    assert "skipped d.parquet, old: " in caplog.text


def test_only_sheets_with_the_columns_of_the_largest_are_items(tmp_path, caplog):
    path = write_workbook(
        tmp_path / "a.xlsx",
        notes=[[f"note {number}"] for number in range(20)],
        eighties=[["title", "year"], ["Big", 1988], ["Tron", 1982]],
        test=[["Films"], ["title", "year"]],
        later=[["title", "year"], ["Up", 2009]],
    )
    assert [item["title"] for item in read_items([path])] == ["Big", "Tron", "Up"]
    assert "sheets read: 'eighties', 'test', 'later'; skipped sheet 'notes'" in caplog.text


@pytest.mark.parametrize(
    ("table", "value"),
    [
        ("Big,1988,comedy\nAlien,1979,horror\nThe Thing,1982,horror", "1988"),
        ("Alien;horror\nBig;comedy\nThe Thing;horror", "horror"),
        ("Big\t6/3/1988\nUp\t5/29/2009", "6/3/1988"),
        ("Big,Comedy|Drama\nUp,Family|Comedy", "Comedy|Drama"),
        (
            "Big,A boy wakes up as a grown man\nUp,An old man flies off in his house",
            "A boy wakes up as a grown man",
        ),
        ("Big,Movie\nUp,Movie", "Movie"),
        ("Big,1988,1989\nUp,2009,2010", "1988"),
        ("Big,N/A,$5\nUp,2009,$7", "$5"),
    ],
)
def test_a_table_without_a_header_is_rejected(tmp_path, table, value):
    with pytest.raises(DataError, match=f"a.csv:1: no header row: '{re.escape(value)}'"):
        read_items([write_file(tmp_path, "a.csv", table)])


@pytest.mark.parametrize(
    ("table", "is_logged"),
    [
        ("title,2019,2020\nBig,5,7", False),
        ("Land,2019,2020\nNorway,5.3,5.4", False),
        ("Restaurant,food\nThe Gandhi,indian", False),
        ("Titel,Jahr\nBig,1988", False),
        ("Titel,Gattung\nBig,comedy", True),
    ],
)
def test_a_header_is_logged_if_it_may_be_an_item(tmp_path, caplog, table, is_logged):
    assert len(read_items([write_file(tmp_path, "a.csv", table)])) == 1
    assert ("is read as the header; if it is an item" in caplog.text) == is_logged


def test_a_first_row_with_the_letter_case_of_each_column_is_rejected(tmp_path):
    with pytest.raises(DataError, match=r"a\.csv:1: no header row: .* capitalised like"):
        read_items([write_file(tmp_path, "a.csv", "Big,comedy\nAlien,horror")])


def test_a_path_may_name_a_sheet(tmp_path):
    write_workbook(tmp_path / "a.xlsx", films=[["title"], ["Big"]], people=[["name"], ["Jo"]])
    assert read_items([tmp_path / "a.xlsx[people]"]) == [{"name": "Jo"}]


def test_a_row_of_units_is_not_an_item(tmp_path, caplog):
    path = write_file(tmp_path, "a.csv", "title,price,length\n,$,(minutes)\nBig,5,104\n")
    assert read_items([path]) == [{"title": "Big", "price": 5, "length": 104}]
    assert "a.csv:2: skipped a row of units" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "title,genre\nBig,comedy\nUp,comedy,family", r"a.csv:3: .*more cells"),
        ("a.csv", "title\nBig\nUp, again\nAlien", r"a.csv:3: .*more cells"),
        ("a.csv", 'title,year\n"Big,1988\nUp,2009', r"a.csv:2: .*quotes"),
        ("a.csv", "title,Title\nBig,Up", r"a.csv:1: 2 columns are named"),
        ("a.csv", "\n", "empty"),
        ("a.json", " \n", "empty"),
        ("a.json", '[\n{"title": }]', r"a.json:2: invalid JSON"),
        ("a.json", '{"a": 1}\n{"a": 2}', r"a.json:2: .*\.jsonl"),
        ("a.json", '{"films": []}', "a list of objects"),
        ("a.json", '[{"a": 1}, "Big"]', "item 2: expected an object"),
        ("a.jsonl", '{"a": 1}\n{"a": 1, "A": 2}', r"a.jsonl:2: .*case"),
        ("a.csv", ",,\n,,", "a.csv:1: the file is empty"),
        ("a.csv", "title,column 3,\nBig,Up", "a.csv:1: 2 columns are named 'column 3'"),
        ("a.csv", '"Our" films\ntitle,year\nBig,1988', r"a.csv:1: .*quotes"),
        ("a.json", '[{"a": 1},]', "a.json:1: invalid JSON"),
        ("a.jsonl", '{"a": 1}\n\n[1]', r'a.jsonl:3: .*one complete JSON object, such as \{"title"'),
        ("a.xml", "<films/>", r"expected a \.csv"),
    ],
)
def test_an_invalid_file_is_reported_with_the_location(tmp_path, name, text, message):
    with pytest.raises(DataError, match=message):
        read_items([write_file(tmp_path, name, text)])


@pytest.mark.parametrize(("name", "template"), [("a.json", "[{}]"), ("a.jsonl", "{}")])
@pytest.mark.parametrize(
    ("text", "message"),
    [('{"text": "a", "text": "b"}', "more than once"), (r'{"text": "\ud800"}', "lone surrogate")],
)
def test_items_accept_json_that_records_reject(tmp_path, name, template, text, message):
    path = write_file(tmp_path, name, template.format(text))
    assert read_items([path]) == [json.loads(text)]
    with pytest.raises(DataError, match=message):
        list(read_records(path))


def test_items_and_records_agree_beyond_the_header_search_rows(tmp_path):
    texts = [f"film {number}" for number in range(120)]
    table = "Report\n\ntext;weight\n" + "".join(f"{text};2\n;\n" for text in texts)
    path = write_file(tmp_path, "a.csv", table)
    assert read_items([path]) == [{"text": text, "weight": 2} for text in texts]
    assert [record.text for record in read_records(path)] == texts


@pytest.mark.full
def test_a_query_on_wikipedias_films_matches_a_python_filter(corpora, tmp_path):
    directory = corpora / "wikipedia_movies"
    films = [
        film for file in sorted(directory.glob("*.json")) for film in json.loads(file.read_text())
    ]
    create_catalogue(tmp_path / "films.db", read_items([directory]))
    with Catalogue(tmp_path / "films.db", TableMapping(limit=0)) as catalogue:
        query = catalogue.query({"genre": ["comedy"]}, [("year", "80s")], {"genre": ["horror"]})
        titles = [row["title"] for row in catalogue.rows(query)]
    assert titles == [
        film["title"]
        for film in films
        if film["year"] // 10 == 198 and {"Comedy", "Horror"} & {*film["genres"]} == {"Comedy"}
    ]
