"""`Dialogue`: turn handling and state tracking."""

from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from sklearn.utils.validation import check_is_fitted

from slu_prob.data import DataError, Record, RecordLike, as_record
from slu_prob.dialogue.answers import MIN_ALTERNATIVE_PROBABILITY
from slu_prob.dialogue.discourse_markers import (
    drop_pronoun_slots,
    has_pronoun,
    is_disjunction,
    is_refusal,
    is_self_contained,
    match_choices,
)
from slu_prob.dialogue.request import Request
from slu_prob.dialogue.topic import DialogueMove, MoveKind, classify_turn
from slu_prob.models.prompter import Prompt
from slu_prob.models.taggers import Pin
from slu_prob.pipeline import Pipeline
from slu_prob.results import NearMiss, Parse, Unmatched

if TYPE_CHECKING:
    from slu_prob.query import Catalogue, Query

type Outcome = MoveKind | Literal["unchanged", "undone", "reset"]

_UNDO_DEPTH = 1000


@dataclass(frozen=True)
class Reply:
    """The outcome of a turn and the resulting dialogue state.

    Attributes
    ----------
    kind : str
        "started", "refined", "unchanged", "unclear", "out_of_scope", "undone" or "reset".
    parse : Parse or None
        Parse of this turn alone.
    request : Request or None
        Values accumulated over the turns.
    choices : tuple of str
        Intents for the user to choose from, after an unclear turn.
    question : str or None
        The prompter's question, if there are no ``choices``.
    state : tuple of str
        Dialogue state in which the next turn is parsed.
    query : Query or None
        Query of ``request``. It is not built for an unclear or out-of-scope turn, or for a request
        that the catalogue cannot answer.
    rows : list of dict or None
        Result of the query.
    error : str or None
        Error message if the query failed.
    unmatched : list of Unmatched or None
        Slots, facets and order that did not reach the query.
    near_misses : list of NearMiss or None
        Misspelt names that were resolved to stored values.
    has_more_rows : bool or None
        Whether the query's limit cut off matching rows.
    """

    kind: Outcome
    parse: Parse | None
    request: Request | None
    choices: tuple[str, ...]
    question: str | None
    state: tuple[str, ...]
    query: "Query | None" = None
    rows: list[dict[str, Any]] | None = None
    error: str | None = None
    unmatched: list[Unmatched] | None = None
    near_misses: list[NearMiss] | None = None
    has_more_rows: bool | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object that ``slu-prob chat --json`` prints."""
        return asdict(replace(self, parse=None)) | {"parse": self.parse and self.parse.to_dict()}


@dataclass(frozen=True)
class _DialogueContext:
    """Immutable dialogue state. A turn replaces it atomically, so a failed turn has no effect."""

    request: Request | None = None
    declined: frozenset[str] = field(default_factory=frozenset)
    ambiguous_move: DialogueMove | None = None  # an unclear turn that awaits clarification
    state: tuple[str, ...] | None = None  # set by the caller


class Dialogue:
    """Multi-turn conversation that accumulates a request with a fitted pipeline.

    Parameters
    ----------
    pipeline : Pipeline
        Fitted pipeline that parses each turn.
    catalogue : Catalogue or None
        Database to query, so that replies include the matching rows.
    now : datetime or None
        Reference time for relative dates. None means the local time.

    Notes
    -----
    If `say`, `drop`, `reset` or `undo` raises an exception, the dialogue is unchanged.
    """

    def __init__(
        self, pipeline: Pipeline, catalogue: "Catalogue | None" = None, now: datetime | None = None
    ) -> None:
        check_is_fitted(pipeline)
        self.pipeline, self.catalogue, self.now = pipeline, catalogue, now
        self._context = _DialogueContext()
        self._history: deque[_DialogueContext] = deque(maxlen=_UNDO_DEPTH)

    @property
    def request(self) -> Request | None:
        """The request accumulated for the current topic."""
        return self._context.request

    @property
    def state(self) -> tuple[str, ...]:
        """The dialogue state of the next turn. Set it to override the prompter for that turn."""
        return self._get_state(self._context)

    @state.setter
    def state(self, state: str | Sequence[str]) -> None:
        self._context = replace(self._context, state=Record(text="", state=state).state)

    def say(self, utterance: RecordLike) -> Reply:
        """Process the user's next turn.

        A pending intent choice is answered by number, ordinal or enough words of the intent's name.
        "neither" withdraws the unclear turn, and any other answer is processed as a new turn.

        Parameters
        ----------
        utterance : RecordLike
            A text, or a record with ASR hypotheses.

        Returns
        -------
        Reply
        """
        context, turn = self._context, as_record(utterance)
        text, _ = self.pipeline.weigher_.weigh(turn)[0]
        if (
            context.ambiguous_move
            and (selected := match_choices(text, context.ambiguous_move.choices)) is not None
        ):
            if len(selected) != 1:
                return self._build_reply("unclear", context)
            is_same_intent = context.request is not None and context.request.intent == selected[0]
            parse = self._parse_utterance(context.ambiguous_move.parse.text, selected[0])
            return self._apply_move(DialogueMove("refined" if is_same_intent else "started", parse))
        if context.ambiguous_move and is_refusal(text):
            return self._update_context("unchanged", replace(context, ambiguous_move=None))
        question = None if context.ambiguous_move else self._get_next_question(context)
        if question and is_refusal(text):
            declined = context.declined | {question.name}
            return self._update_context("refined", _DialogueContext(context.request, declined))
        tagger, prompted_name = self.pipeline.tagger_, question.name if question else None
        slot_type = (
            prompted_name if tagger is not None and prompted_name in tagger.slot_types_ else None
        )
        move = classify_turn(turn, context.request, slot_type, self._parse_utterance)
        if move.kind == "refined" and question is None and self._is_complete_request(move.parse):
            move = move._replace(kind="started")
        return self._apply_move(move)

    def drop(self, name: str) -> Reply:
        """Remove the values of one slot type or facet from the request.

        Parameters
        ----------
        name : str
            Slot type or facet.

        Returns
        -------
        Reply

        Raises
        ------
        DataError
            If the request has no value for ``name``.
        """
        request = self._context.request or Request()
        if name not in request.names:
            available = ", ".join(sorted(request.names)) or "nothing"
            raise DataError(f"cannot drop {name!r}: the request has {available}")
        return self._update_context(
            "refined", _DialogueContext(request.drop_name(name), self._context.declined)
        )

    def reset(self) -> Reply:
        """Clear the dialogue state. `undo` reverts this too.

        Returns
        -------
        Reply
        """
        return self._update_context("reset", _DialogueContext())

    def undo(self) -> Reply:
        """Revert the last turn that changed the dialogue state.

        Returns
        -------
        Reply
        """
        if not self._history:
            return self._build_reply("unchanged", self._context)
        reply = self._build_reply("undone", self._history[-1])
        self._context = self._history.pop()
        return reply

    def _parse_utterance(
        self, utterance: RecordLike, intent: str | None = None, pins: Sequence[Pin] = ()
    ) -> Parse:
        classifier = self.pipeline.intent_classifier_
        parse = self.pipeline.parse(
            as_record(utterance).model_copy(update={"state": self.state}),
            intent=intent,
            pins=pins,
            alternatives=MIN_ALTERNATIVE_PROBABILITY,
            ranking=len(classifier.classes_) if classifier else 0,
            now=self.now,
        )
        return drop_pronoun_slots(parse) if self.request else parse

    def _is_complete_request(self, parse: Parse) -> bool:
        """Return whether ``parse`` is self-contained and has every value that its intent needs."""
        turn = Request.from_parse(parse)
        has_required_values = (
            bool(turn.requested_names) and self._get_next_question(_DialogueContext(turn)) is None
        )
        return has_required_values and is_self_contained(parse.text, turn.slots)

    def _apply_move(self, move: DialogueMove) -> Reply:
        context, turn = self._context, Request.from_parse(move.parse)
        if move.kind == "out_of_scope":
            return self._build_reply(move.kind, context, move.parse)
        if move.kind == "unclear":
            return self._update_context(
                move.kind, replace(context, ambiguous_move=move), move.parse
            )
        previous = context.request or Request()
        if move.kind == "refined":
            new_context = _DialogueContext(
                previous.merge_turn(turn, is_disjunction(move.parse.text)), context.declined
            )
            has_changed = (
                new_context.request != context.request or context.ambiguous_move is not None
            )
            return self._update_context(
                move.kind if has_changed else "unchanged", new_context, move.parse
            )
        if not turn.names and has_pronoun(move.parse.text):
            supports_slots = self.pipeline.router_.supports_slots
            slots = [slot for slot in previous.slots if supports_slots(turn.intent, [slot])]
            turn = replace(previous, intent=turn.intent, slots=slots)
        return self._update_context(move.kind, _DialogueContext(turn), move.parse)

    def _update_context(
        self, kind: Outcome, context: _DialogueContext, parse: Parse | None = None
    ) -> Reply:
        reply = self._build_reply(kind, context, parse)
        if context != self._context:
            self._history.append(self._context)
        self._context = context
        return reply

    def _build_reply(
        self, kind: Outcome, context: _DialogueContext, parse: Parse | None = None
    ) -> Reply:
        choices = context.ambiguous_move.choices if context.ambiguous_move else ()
        question = None if context.ambiguous_move else self._get_next_question(context)
        request, state = context.request, self._get_state(context)
        reply = Reply(kind, parse, request, choices, question and question.text, state)
        if self.catalogue is None or kind == "unclear":
            return reply
        resolver = self.pipeline.values_
        if kind == "out_of_scope" and parse is not None:
            return replace(reply, unmatched=self.catalogue.compile_parse(parse, resolver).unmatched)
        if request is None:
            return reply
        try:
            query, unmatched, near_misses = self.catalogue.compile_constraints(
                request, request.turns, request.order, resolver, self.now
            )
            reply = replace(reply, query=query, unmatched=unmatched, near_misses=near_misses)
            rows, has_more_rows = self.catalogue.fetch_page(query) if query else (None, None)
            return replace(reply, rows=rows, has_more_rows=has_more_rows)
        except DataError as error:
            return replace(reply, error=str(error))

    def _get_next_question(self, context: _DialogueContext) -> Prompt | None:
        if (request := context.request) is None:
            return None
        return self.pipeline.prompter_.select_prompt(
            request.intent, request.requested_names | context.declined
        )

    def _get_state(self, context: _DialogueContext) -> tuple[str, ...]:
        if context.state is not None:
            return context.state
        if context.request is None:
            return self.pipeline.prompter_.opening_
        question = self._get_next_question(context)
        return question.state if question else ()
