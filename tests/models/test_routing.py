import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from support.utterances import ERRANDS, make_record

from slu_prob.data import DataError, Record
from slu_prob.models import HMMTagger, IntentClassifier, Router
from slu_prob.models.routing import best_readings, revise
from slu_prob.models.routing import router as router_module
from slu_prob.models.taggers import Pin, Span

AMBIGUOUS_TEXT = "try Paris"


@pytest.fixture(scope="module")
def fitted_router():
    return Router().fit(ERRANDS)


@pytest.fixture
def router_in_mode(fitted_router, monkeypatch):
    """A function that returns the fitted router with ``mode`` set."""

    def set_mode(mode):
        monkeypatch.setattr(fitted_router, "mode", mode)
        return fitted_router

    return set_mode


def get_slot_types(prediction):
    return [span.type for span in prediction.tagging.best]


@pytest.mark.parametrize("mode", ["staged", "joint", "summed"])
def test_email_paris_has_only_slots_that_its_intent_allows(router_in_mode, mode):
    email, visit = router_in_mode(mode).predict(["email Paris", "visit Paris"])
    assert (email.intent.name, get_slot_types(email)) == ("email", ["contact"])
    assert (visit.intent.name, get_slot_types(visit)) == ("travel", ["city"])


def test_a_fixed_intent_forbids_other_slots_however_likely(fitted_router):
    constrained, unconstrained = fitted_router.predict(
        ["visit Rome"] * 2, 1e-4, intents=["email", None]
    )
    assert constrained.intent == ("email", 1, False, False)
    assert "city" not in {span.type for span in constrained.tagging.likely}
    assert get_slot_types(unconstrained) == ["city"]


def test_slots_revise_the_intent(router_in_mode, monkeypatch):
    assessment = np.array([[0.6, 0.4]]), np.array([False])
    monkeypatch.setattr(IntentClassifier, "assess", lambda self, records: assessment)
    for mode in "staged", "summed":
        assert router_in_mode(mode).predict(["visit Rome"])[0].intent.name == "email"
    [prediction] = router_in_mode("joint").predict(["visit Rome"])
    assert (prediction.intent.name, get_slot_types(prediction)) == ("travel", ["city"])


def test_joint_frames_equal_the_enumerated_product_of_both_stages(monkeypatch):
    monkeypatch.setattr(router_module, "_MIN_EVIDENCE", 1e-30)
    model = Router(tagger=HMMTagger(random_state=0), mode="joint").fit(ERRANDS)
    prior = dict(
        zip(["email", "travel"], model.classifier_.predict_proba([AMBIGUOUS_TEXT])[0], strict=True)
    )
    [segmentations] = model.tagger_.k_best([AMBIGUOUS_TEXT], 16)
    assert sum(frame.probability for frame in segmentations) == pytest.approx(1, abs=1e-4)
    product = {
        (intent, slots): prior[intent] * probability
        for intent, allowed in (("email", "contact"), ("travel", "city"))
        for slots, probability in segmentations
        if all(slot.type == allowed for slot in slots)
    }
    total = sum(product.values())
    actual = {frame[:2]: frame[2] for frame in model.predict([AMBIGUOUS_TEXT], k_best=16)[0].frames}
    assert actual == pytest.approx({key: p / total for key, p in product.items()}, abs=1e-4)


def test_summing_never_returns_a_slot_that_the_best_intent_forbids(router_in_mode, monkeypatch):
    monkeypatch.setattr(router_module, "revise", lambda *_: np.array([[0.51, 0.49]]))
    [prediction] = router_in_mode("joint").predict(["visit Rome"])
    assert max(prediction.tagging.likely, key=lambda span: span.probability).type == "city"
    assert prediction.intent.name == "email"
    assert "city" not in get_slot_types(prediction)


def test_summing_weights_spans_by_intent_probability(router_in_mode):
    model = router_in_mode("summed")
    [prediction] = model.predict([AMBIGUOUS_TEXT], 1e-4)
    weights = {prediction.intent.name: prediction.intent.probability}
    weights["email" if "travel" in weights else "travel"] = 1 - prediction.intent.probability
    expected = {
        span[:3]: weight * span.probability
        for intent, weight in weights.items()
        for span in model.tagger_.predict_spans([Record(text=AMBIGUOUS_TEXT, intent=intent)], 1e-4)[
            0
        ]
        if weight * span.probability >= 1e-4
    }
    assert {"city", "contact"} == {key[0] for key in expected}
    actual = {span[:3]: span.probability for span in prediction.tagging.likely}
    assert actual == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("mode", ["staged", "joint", "summed"])
def test_a_pin_excludes_incompatible_intents(router_in_mode, mode):
    [prediction] = router_in_mode(mode).predict(
        ["visit Rome"], pins=[[Pin("contact", 6, 10)]], k_best=3
    )
    assert prediction.intent[:2] == ("email", pytest.approx(1))
    assert Span("contact", 6, 10, 1) in prediction.tagging.best
    assert {frame.intent for frame in prediction.frames} == {"email"}


def test_pins_that_no_intent_allows_are_still_enforced(fitted_router):
    pins = [[Pin("contact", 0, 3), Pin("city", 4, 8)]]
    assert get_slot_types(fitted_router.predict(["Ann Rome"], pins=pins)[0]) == ["contact", "city"]


@pytest.mark.parametrize("k", [1, 3, 40])
def test_k_best_joint_predictions_equal_a_full_sort(k):
    rng = np.random.default_rng(k)
    intents = rng.dirichlet(np.full(6, 3), 50)
    segmentations = rng.dirichlet(np.full(5, 0.3), (50, 6))

    def decode_top_k(routes):
        rows = segmentations[routes.row, routes.intent]
        return [sorted(enumerate(row), key=lambda pair: -pair[1])[:k] for row in rows]

    expected = -np.sort(-(intents[..., None] * segmentations).reshape(50, -1))[:, :k]
    actual = best_readings(intents, decode_top_k, k)
    np.testing.assert_allclose([[p for _, _, p in row] for row in actual], expected)


def test_revision_skips_confident_records_and_improbable_intents():
    def log_evidence(rows, intent):
        assert rows.tolist() == [1]
        return np.log([[0.2, 0.9][intent]])

    revised = revise(np.array([[0.998, 0.001, 0.001], [0.6, 0.399, 0.001]]), log_evidence)
    joint = np.array([0.6 * 0.2, 0.399 * 0.9])
    np.testing.assert_allclose(
        revised, [[0.998, 0.001, 0.001], [*(0.999 * joint / joint.sum()), 0.001]]
    )


def test_bad_input(fitted_router):
    assert fitted_router.predict([], k_best=2) == []
    with pytest.raises(NotFittedError):
        Router().predict([AMBIGUOUS_TEXT])
    with pytest.raises(ValueError, match="routing must be"):
        Router(mode="both").fit(ERRANDS)
    with pytest.raises(ValueError, match="k_best"):
        fitted_router.predict([AMBIGUOUS_TEXT], k_best=-1)
    with pytest.raises(DataError, match=r"unknown intent 'call'.*email, travel"):
        fitted_router.predict([AMBIGUOUS_TEXT], intents=["call"])
    with pytest.raises(DataError, match=r"item 1.*unknown"):
        fitted_router.predict([AMBIGUOUS_TEXT] * 2, pins=[[], [Pin("song", 0, 3)]])
    with pytest.raises(DataError, match="no slot tagger"):
        Router().fit([{"text": "go", "intent": "go"}]).predict(["go"], pins=[[Pin("a", 0, 2)]])


class PeriodicErrorTagger(HMMTagger):
    """A stub that mistags every n-th utterance, with n set by whether it saw unlabelled text."""

    def __init__(self, n_without=1, n_with=1):
        self.n_without, self.n_with = n_without, n_with

    def fit(self, records):
        self.seen_ = set(records)
        self.saw_unlabelled_ = any(example.slots is None for example in records)
        return self

    def predict(self, records):
        assert self.seen_.isdisjoint(records)
        n = self.n_with if self.saw_unlabelled_ else self.n_without
        return [example.slots if int(example.text[5:]) % n else () for example in records]


@pytest.mark.parametrize(
    ("n_labelled", "n_without", "n_with", "tag_unlabelled", "used", "reason"),
    [
        (60, 2, 20, None, True, "held-out slot F1"),
        (60, 20, 2, None, False, "held-out slot F1"),
        (60, 4, 5, None, False, "too close to call"),
        (9, 2, 20, None, False, "too few labels"),
        (60, 20, 2, True, True, "tag_unlabelled is true"),
        (60, 2, 20, False, False, "tag_unlabelled is false"),
    ],
)
def test_unlabelled_text_is_used_only_for_a_significant_gain(
    n_labelled, n_without, n_with, tag_unlabelled, used, reason
):
    records = [*(make_record(f"room [room: {n}]") for n in range(n_labelled)), "room service"]
    model = Router(
        tagger=PeriodicErrorTagger(n_without, n_with), tag_unlabelled=tag_unlabelled
    ).fit(records)
    assert model.used_unlabelled_ == model.tagger_.saw_unlabelled_ == used
    assert reason in model.unlabelled_reason_


def test_a_tagger_that_cannot_use_unlabelled_text_reports_the_reason(fitted_router):
    assert fitted_router.unlabelled_reason_ is None
    model = Router(tag_unlabelled=True).fit([*ERRANDS, "email Rome"])
    assert not model.used_unlabelled_
    assert "cannot learn from unlabelled text" in model.unlabelled_reason_
