"""The chat command: from a pipe, and as a process in a pseudo-terminal."""

import io
import json
import os
import signal
import subprocess
import sys

import pytest
from pexpect import EOF, TIMEOUT
from pexpect.fdpexpect import fdspawn
from support.utterances import ERRANDS

from slu_prob import Pipeline
from slu_prob.cli import main
from slu_prob.query import create_catalogue

UP, LEFT, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x03", "\x04"
PROMPT = "\n(\x1b\\[[?0-9]+h)?> "
UNSAFE_TEXT = "[red]x[/red] \x1b]0;owned\x07 :smile: \u202e"


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    directory = tmp_path_factory.mktemp("chat")
    Pipeline().fit(ERRANDS).save(directory / "model")
    rows = [{"city": "Rome", "note": UNSAFE_TEXT}, {"city": "Oslo", "note": "fjords"}]
    create_catalogue(directory / "places.db", rows)
    return ["chat", str(directory / "model"), "--database", str(directory / "places.db")]


@pytest.fixture
def run_piped(arguments, capsys, monkeypatch):
    def run_chat(data, *options):
        monkeypatch.setenv("COLUMNS", "200")
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data), "utf-8"))
        with pytest.raises(SystemExit) as exit_info:
            main([*arguments, *options])
        assert exit_info.value.code == 0
        return capsys.readouterr()

    return run_chat


@pytest.fixture
def terminal(arguments, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    # pexpect.spawn would fork, which is unsafe while JAX's threads run.
    program = (
        "import os, signal; os.login_tty(0)\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # a background job ignores it
        "from slu_prob.cli import main; main()"
    )
    master_fd, slave_fd = os.openpty()
    command = [sys.executable, "-c", program, *arguments]
    with subprocess.Popen(command, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd) as process:
        session = fdspawn(master_fd, timeout=300, encoding="utf-8")
        session.process, session.logfile_read = process, io.StringIO()
        os.close(slave_fd)
        yield session
        process.kill()
        session.close()
    assert "Traceback" not in session.logfile_read.getvalue()


def send_interrupt(terminal):
    """Send Ctrl-C until it is handled: Python misses a signal just before it blocks on input."""
    terminal.send(CTRL_C)
    while terminal.expect(["(?=\r\n)", TIMEOUT], timeout=10):
        terminal.send(CTRL_C)


def wait_for_exit(terminal):
    terminal.expect(EOF)
    return terminal.process.wait()


def test_a_piped_chat_is_a_transcript(run_piped):
    stdout, stderr = run_piped(
        b"try Paris\ntravel\n\n/sql\nOslo\nqzx\n/drop x\n/nope\nhelp\nquit\nRome\n"
    )
    clarification, _, _, oslo, out_of_scope, *commands = stdout.split("\n> ")[1:]
    assert all(part in clarification for part in ("Which did you mean", "1. ", "email", "travel"))
    assert all(part in oslo for part in ('city "Oslo"', "SELECT", "fjords"))
    assert "outside" in out_of_scope
    assert commands[-1] == "quit\n"
    assert all(part in stderr for part in ("cannot drop 'x'", "/nope", "/undo", "email, travel"))


def test_json_gives_a_line_for_each_turn(run_piped):
    stdout, _ = run_piped(b"\xef\xbb\xbfvisit Rome\r\nOslo\n\xff\xfe\n/undo\n/reset", "--json")
    replies = list(map(json.loads, stdout.splitlines()))
    assert [r["kind"] for r in replies] == ["started", "refined", "out_of_scope", "undone", "reset"]
    assert replies[3]["rows"] == [{"city": "Rome", "note": UNSAFE_TEXT}]


def test_terminal_control_sequences_are_escaped(run_piped):
    stdout, stderr = run_piped(f"visit Rome\n{UNSAFE_TEXT}\n/{UNSAFE_TEXT}\n".encode())
    assert not {"\x1b", "\x07", "\u202e"} & set(stdout + stderr)
    assert stdout.count("[red]x[/red] \\x1b]0;owned\\x07 :smile:") == 3


def test_editing_history_and_ctrl_c_at_the_prompt(terminal):
    terminal.expect(PROMPT)
    terminal.sendline(f"visit Olo{LEFT * 2}s")
    terminal.expect("fjords")
    terminal.expect(PROMPT)
    terminal.send("half a line")
    terminal.expect("half a line")
    send_interrupt(terminal)
    terminal.expect(PROMPT)
    terminal.sendline("/reset")
    terminal.expect("Starting again")
    terminal.expect(PROMPT)
    terminal.sendline(UP * 2)
    terminal.expect("fjords")
    terminal.expect(PROMPT)
    send_interrupt(terminal)
    assert wait_for_exit(terminal) == 130


def test_end_of_input_ends_the_chat(terminal):
    terminal.expect(PROMPT)
    terminal.send(CTRL_D)
    assert wait_for_exit(terminal) == 0


def test_ctrl_c_while_it_loads(terminal):
    terminal.expect("Loading")
    terminal.send(CTRL_C)
    assert wait_for_exit(terminal) == -signal.SIGINT


def test_near_misses_and_unmatched_slots_are_shown(run_piped):
    output = run_piped(b"visit Roem\nvisit Lima\n").out
    assert 'city "Roem" matched "Rome"' in output
    assert "city \"Lima\": column 'city' has no such value" in output
