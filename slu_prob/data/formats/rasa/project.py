"""Selection of the training files in a directory, which may be or contain a Rasa project."""

import logging
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from slu_prob.data.files import get_format_suffix
from slu_prob.data.formats.yaml_nodes import read_yaml

_DATA_DIRECTORY = "data"  # the default of `rasa train --data`
_CONFIG_FILES = ("config.yml", "config.yaml")
_DATA_SUFFIXES = (".yml", ".yaml", ".json", ".jsonl", ".md", ".csv", ".tsv", ".xlsx")
_MAX_LISTED_FILES = 5

_TEST_WORD = r"(?:tests?|testing|test(?:set|data)|held[_-]?out|holdout)"
_GENERIC_WORD = (
    r"(?:nlu|e2e|rasa|data|dataset|sets?|examples|cases|intents|utterances|\d+|[a-z]{2})"
)
# Matches `tests` and `nlu_test`, but not the file of an intent such as `test_drive`.
_TEST_NAME = re.compile(rf"(?:{_GENERIC_WORD}[_. -])*{_TEST_WORD}\d*(?:[_. -]{_GENERIC_WORD})*")
_TEST_AFFIX = re.compile(r"tests?[_-].*|.*[_.-]tests?")

_logger = logging.getLogger(__name__)


def select_training_files(
    root: Path, is_nlu_file: Callable[[Path], bool], encoding: str
) -> list[Path]:
    """Return the NLU files to train on, and log a warning for each kind of skipped file.

    A directory whose `data` subdirectory has NLU files is a project, from which only that
    subdirectory and the projects that it imports are read. Test sets are skipped, unless `root` is
    itself a test directory.
    """
    files = sorted(iter_data_files(root))
    nlu_files = list(filter(is_nlu_file, files))
    test_files = _find_test_files(root, nlu_files)
    candidates = [file for file in nlu_files if file not in test_files]
    projects = {project for file in candidates if (project := _find_project(root, file))}
    if _is_test_directory(root):
        projects.clear()
    imports = _collect_imports({root, *projects}, encoding)

    def is_in_scope(file: Path) -> bool:
        return not imports.isdisjoint(file.resolve().parents) or all(
            file.is_relative_to(project / _DATA_DIRECTORY)
            for project in projects.intersection(file.parents)
        )

    selected = list(filter(is_in_scope, candidates))
    other_files = list(filter(is_in_scope, set(files).difference(nlu_files)))
    _warn_paths(root, "skipped test sets, which are read only if you name them", test_files)
    _warn_paths(root, "skipped NLU data outside 'data'", set(candidates).difference(selected))
    _warn_paths(root, "skipped files without Rasa or Snips NLU data", other_files)
    if (
        len(merged := projects & {_find_project(root, file) for file in selected}) > 1
        and not imports
    ):
        _warn_paths(root, "merged several projects", merged)
    for directory in sorted(imports):
        if not directory.is_relative_to(root.resolve()):
            imported = list(filter(is_nlu_file, sorted(iter_data_files(directory))))
            imported_tests = _find_test_files(directory, imported)
            _warn_paths(directory, "skipped the test sets of an imported project", imported_tests)
            selected += (file for file in imported if file not in imported_tests)
    return list({file.resolve(): file for file in selected}.values())


def select_test_files(root: Path, is_nlu_file: Callable[[Path], bool]) -> list[Path]:
    """Return the test sets that training skips, and log a warning that lists them."""
    test_files = _find_test_files(root, list(filter(is_nlu_file, iter_data_files(root))))
    _warn_paths(root, "only the test sets are read", test_files)
    return sorted(test_files)


def iter_data_files(root: Path) -> Iterator[Path]:
    """Yield the data files under `root`, except hidden ones and those of installed packages.

    Symbolic links are followed, as in Rasa, except those that form a cycle.
    """

    def warn_unreadable(error: OSError) -> None:
        _logger.warning(f"{error.filename}: skipped the directory: {error.strerror}")

    for directory, subdirectories, names in root.walk(
        on_error=warn_unreadable, follow_symlinks=True
    ):
        is_cycle = (
            directory.is_symlink()
            and directory != root
            and any(map(directory.samefile, directory.absolute().parents))
        )
        if is_cycle or (directory != root and "pyvenv.cfg" in names):
            subdirectories.clear()
            continue
        subdirectories[:] = (n for n in subdirectories if n[0] != "." and n != "node_modules")
        for name in names:
            if name[0] != "." and get_format_suffix(name) in _DATA_SUFFIXES:
                yield directory / name


def _find_project(root: Path, file: Path) -> Path | None:
    """Return the parent of the outermost `data` directory between `root` and `file`."""
    parts = file.relative_to(root).parts[:-1]
    if _DATA_DIRECTORY not in parts or root.absolute().name == _DATA_DIRECTORY:
        return None
    return root.joinpath(*parts[: parts.index(_DATA_DIRECTORY)])


def _is_test_directory(root: Path) -> bool:
    is_project = any((root / name).exists() for name in _CONFIG_FILES)
    return bool(_TEST_NAME.fullmatch(root.resolve().name.lower())) and not is_project


def _find_test_files(root: Path, files: list[Path]) -> set[Path]:
    """Return the test sets among `files`, or none if `root` directly contains only test sets."""
    is_test_root = _is_test_directory(root)

    def is_test_file(file: Path) -> bool:
        *directories, name = (part.lower() for part in file.relative_to(root).parts)
        stem = Path(name.removesuffix(".gz")).stem
        if any(map(_TEST_NAME.fullmatch, directories)):
            return not is_test_root or _DATA_DIRECTORY in top_directories
        is_in_data = _DATA_DIRECTORY in (root.absolute().name, *directories)
        is_test_name = _TEST_NAME.fullmatch(stem) or (
            not is_in_data and _TEST_AFFIX.fullmatch(stem)
        )
        return bool(is_test_name) and not is_test_root

    top_directories = {file.relative_to(root).parts[0] for file in files}
    test_files = set(filter(is_test_file, files))
    return set() if all(f in test_files and f.parent == root for f in files) else test_files


def _collect_imports(projects: set[Path], encoding: str) -> set[Path]:
    """Return the directories that `projects` import with `MultiProjectImporter`, transitively."""
    imports: set[Path] = set()
    pending = [(project, True) for project in projects]
    while pending:
        project, needs_importer = pending.pop()
        for file in filter(Path.is_file, (project / name for name in _CONFIG_FILES)):
            if needs_importer and b"MultiProjectImporter" not in file.read_bytes():
                continue
            for document in read_yaml(file, encoding):
                node = document.as_mapping("a Rasa configuration").get("imports")
                for item in node.as_list("'imports'") if node else ():
                    if (path := (project / item.as_text("an import")).resolve()) not in imports:
                        imports.add(path)
                        pending.append((path, False))
    return imports


def _warn_paths(root: Path, message: str, paths: Collection[Path]) -> None:
    if paths:
        names = [str(path.relative_to(root)) for path in sorted(paths)[:_MAX_LISTED_FILES]]
        remainder = f" and {len(paths) - len(names):,} more" if len(paths) > len(names) else ""
        _logger.warning(f"{root}: {message}: {', '.join(names)}{remainder}")
