"""The ``chat`` command: a text dialogue with a model.

``undo``, ``reset``, ``help``, ``quit`` and ``exit`` need no slash. Ctrl-C on an empty line, or
while the model loads, exits. A failed query is reported and the chat continues.
"""

import json
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

import slu_prob
from slu_prob.cli import display, frames, terminal
from slu_prob.cli.devices import Device, configure_device
from slu_prob.cli.options import (
    Database,
    JsonFlag,
    MappingFile,
    ModelFile,
    ReferenceTime,
    open_catalogue,
    open_pipeline,
)
from slu_prob.data import DataError, RecordLike

if TYPE_CHECKING:
    from slu_prob.dialogue import Reply

COMMANDS = {
    "/undo": "take back the last turn",
    "/reset": "start again",
    "/drop NAME": "forget one slot or facet",
    "/state [S...]": "read the next turn in this dialogue state",
    "/sql": "show or hide the query",
    "/help": "show this",
    "/quit": "leave, as Ctrl-D does",
}
_BARE_COMMANDS = {"undo", "reset", "help", "quit", "exit"}  # these need no slash
_REPLY_MESSAGES = {
    "out_of_scope": "That is outside what I know about, so I have changed nothing.",
    "unchanged": "That leaves everything as it was.",
    "undone": "Undone.",
    "reset": "Starting again.",
}


def chat(
    model: ModelFile,
    database: Database = None,
    mapping: MappingFile = None,
    now: ReferenceTime = None,
    as_json: JsonFlag = False,
    device: Device = None,
) -> None:
    """Chat with a model, accumulating slots and facets across turns."""
    with ExitStack() as stack:
        with terminal.report_loading(model):
            configure_device(device)
            catalogue = stack.enter_context(open_catalogue(database, mapping))
            pipeline = open_pipeline(model)
            pipeline.parse("hello", now=now)  # compile before the first turn
        session = _ChatSession(slu_prob.Dialogue(pipeline, catalogue, now), as_json)
        if sys.stdin.isatty():
            display.print_note("Type a request, and then refine it. /help lists the commands.")
        for line in terminal.iter_lines(echo=not as_json):
            try:
                if not session.handle_line(line):
                    break
            except KeyboardInterrupt:
                if not sys.stdin.isatty():
                    raise
                display.print_note(" Interrupted.")


def _parse_turn(line: str) -> RecordLike:
    """Parse a line in braces as a JSON record, such as ASR hypotheses; return others as text."""
    if not (line.startswith("{") and line.endswith("}")):
        return line
    try:
        return dict(json.loads(line))
    except (ValueError, RecursionError) as error:
        raise DataError(f"a line in braces must be a JSON record: {error}") from None


class _ChatSession:
    """A chat session, which executes input lines and prints the replies."""

    def __init__(self, dialogue: "slu_prob.Dialogue", as_json: bool) -> None:
        self._dialogue, self._as_json, self._shows_sql = dialogue, as_json, False

    def handle_line(self, line: str) -> bool:
        """Execute a command or a turn, and return whether the chat continues."""
        try:
            if line.startswith("/") or line.lower() in _BARE_COMMANDS:
                name, *arguments = line.removeprefix("/").split() or ["help"]
                return self._run_command(name.lower(), arguments)
            self._print_reply(self._dialogue.say(_parse_turn(line)))
        except DataError as error:
            display.print_note(f"  {error}")
        return True

    def _run_command(self, name: str, arguments: list[str]) -> bool:
        match name, arguments:
            case "quit" | "exit", []:
                return False
            case "undo", []:
                self._print_reply(self._dialogue.undo())
            case "reset", []:
                self._print_reply(self._dialogue.reset())
            case "drop", [_, *_]:
                self._print_reply(self._dialogue.drop(" ".join(arguments)))
            case "state", _:
                self._dialogue.state = arguments
                display.print_note(f"  The next turn's state is {', '.join(arguments) or 'none'}.")
            case "sql", []:
                self._shows_sql = not self._shows_sql
                display.print_note(f"  Queries are now {'shown' if self._shows_sql else 'hidden'}.")
            case "help", _:
                self._print_help()
            case _:
                usage = [usage for usage in COMMANDS if usage.split()[0] == f"/{name}"]
                hint = f"the usage is {usage[0]}" if usage else "/help lists the commands"
                raise DataError(f"invalid command /{' '.join([name, *arguments])}: {hint}")
        return True

    def _print_help(self) -> None:
        for usage, description in COMMANDS.items():
            display.print_note(f"  {usage:<15}{description}")
        if (classifier := self._dialogue.pipeline.intent_classifier_) is not None:
            display.print_note(f"  This model knows the intents {', '.join(classifier.classes_)}.")

    def _print_reply(self, reply: "Reply") -> None:
        if self._as_json:
            print(json.dumps(reply.to_dict()), flush=True)
            return
        if reply.kind in _REPLY_MESSAGES:
            display.print_reply_line(_REPLY_MESSAGES[reply.kind])
        elif reply.kind == "unclear" and reply.parse is None:
            display.print_reply_line("That does not pick one of them.")
        if reply.request and reply.kind not in ("unclear", "out_of_scope", "unchanged"):
            frames.print_reply(reply, self._shows_sql)
        has_no_rows = (
            reply.kind != "out_of_scope" and reply.unmatched is not None and not reply.rows
        )
        if reply.error:
            display.print_reply_line(f"The query failed: {reply.error}", "red")
        elif has_no_rows and reply.request and len(reply.request.names) > 1:
            names = "|".join(sorted(reply.request.names))
            display.print_reply_line(f"Nothing matches all of that. Try /drop {names}, or /reset.")
        if reply.choices:
            display.print_reply_line(
                "Which did you mean? Give its number or its name, or say something else."
            )
            for number, name in enumerate(reply.choices, 1):
                display.print_reply_line(f"  {number}. {name}", "cyan")
        elif reply.question:
            display.print_reply_line(reply.question, "bold")
