"""The reader of Rasa and Snips files and directories, which are distinguished by content."""

import logging
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from slu_prob.data.errors import DataError
from slu_prob.data.files import (
    STANDARD_INPUT,
    StrPath,
    get_display_name,
    get_format_suffix,
    read_content,
)
from slu_prob.data.formats.json_file import read_json, read_snips_json
from slu_prob.data.formats.rasa.json_data import RASA_JSON_KEY
from slu_prob.data.formats.rasa.markup import OTHER_ENTITIES_KEY
from slu_prob.data.formats.rasa.project import (
    iter_data_files,
    select_test_files,
    select_training_files,
)
from slu_prob.data.formats.rasa.reader import parse_rasa_yaml
from slu_prob.data.formats.snips_yaml import is_snips_document, parse_snips_yaml
from slu_prob.data.formats.yaml_nodes import YAMLNode, read_yaml
from slu_prob.data.lexicon import share_lexicons
from slu_prob.data.records import Record

YAML_SUFFIXES = (".yml", ".yaml")

# Other YAML files are never parsed, since templates are not valid YAML.
_NLU_YAML = re.compile(
    r"""^[ \t{"']*+nlu["']?[ \t]*+:(?:\s|\#.*+)*+(?:[-\[&]|intent:)  # not the `nlu` endpoint
    | ^["']?type["']?[ \t]*+:[ \t"']*+(?:intent|entity)\b | ^utterances:""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
# Exports of LUIS, Wit and Dialogflow, on which Rasa also trains.
_EXPORTED_JSON = re.compile(r'"luis_schema_version"|\A\s*+\{\s*+"utterances"\s*+:')
_EXPORTED_NAME = re.compile(r"_(usersays|entries)_")

_logger = logging.getLogger(__name__)


def read_rasa(path: StrPath, encoding: str, holdout: bool = False) -> Iterator[Record]:
    if path == STANDARD_INPUT or not Path(path).is_dir():
        return read_nlu_files([path], encoding)
    root, is_nlu_file = Path(path), partial(_is_nlu_file, encoding)
    test_files = select_test_files(root, is_nlu_file) if holdout else []
    if not (files := test_files or select_training_files(root, is_nlu_file, encoding)):
        raise DataError(f"{path}: no records: no training file has Rasa or Snips NLU data")
    for file in files:
        if get_format_suffix(file) == ".json" and _is_export(file, read_content(file, encoding)):
            raise DataError(
                f"{file}: this is a LUIS, Wit or Dialogflow export;"
                " convert it to YAML with `rasa data convert nlu -f yaml`"
            )
    return read_nlu_files(files, encoding)


def read_snips(path: StrPath, encoding: str, holdout: bool = False) -> Iterator[Record]:
    is_yaml = get_format_suffix(path) in YAML_SUFFIXES or Path(path).is_dir()
    return read_rasa(path, encoding, holdout) if is_yaml else read_snips_json(path, encoding)


def read_nlu_files(files: Sequence[StrPath], encoding: str) -> Iterator[Record]:
    """Read `files` as one data set, in which every record has the lexicon of all the files."""
    records: list[Record] = []
    snips_documents: list[YAMLNode] = []
    for file in files:
        if get_format_suffix(file) == ".json":
            records += read_json(file, encoding)
        elif any(map(is_snips_document, documents := read_yaml(file, encoding))):
            snips_documents += documents
        else:
            records += parse_rasa_yaml(documents)
    records = share_lexicons(records + parse_snips_yaml(snips_documents))
    if not records:
        raise DataError(
            f"{get_display_name(files[0])}:1: no records:"
            " there is no example under 'nlu' (Rasa) or 'utterances' (Snips)"
        )
    if n_multi_entity := sum(
        OTHER_ENTITIES_KEY in slot.extra for record in records for slot in record.slots or ()
    ):
        name = get_display_name(files[0]) + (" and other files" if len(files) > 1 else "")
        _logger.warning(
            f"{name}: spans with several entities: {n_multi_entity:,}. The first"
            f" entity of each is learned, and the others are stored in {OTHER_ENTITIES_KEY!r}"
        )
    return iter(records)


def has_nlu_files(directory: Path) -> bool:
    """Return whether there is a YAML file or Rasa's JSON under `directory`."""
    return any(
        get_format_suffix(file) in YAML_SUFFIXES or _is_nlu_file("latin-1", file)
        for file in iter_data_files(directory)
    )


def _is_nlu_file(encoding: str, file: Path) -> bool:
    if (suffix := get_format_suffix(file)) not in (*YAML_SUFFIXES, ".json"):
        return False
    try:
        text = read_content(file, encoding)
    except DataError:
        return True  # if the file is selected, its reader reports the cause
    if suffix == ".json":
        return f'"{RASA_JSON_KEY}"' in text or _is_export(file, text)
    return bool(_NLU_YAML.search(text))


def _is_export(file: Path, text: str) -> bool:
    is_match = _EXPORTED_NAME.search(file.name) or _EXPORTED_JSON.search(text)
    return bool(is_match) and f'"{RASA_JSON_KEY}"' not in text
