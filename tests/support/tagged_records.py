"""A tiny corpus that every tagger learns, and helpers to build records and read spans."""


def make_record(*parts, **fields):
    """Build a record from ``parts``, each a string or a (text, slot type) pair."""
    text, slots = "", []
    for part in parts:
        if isinstance(part, tuple):
            part, slot_type = part
            slots.append({"type": slot_type, "start": len(text), "end": len(text) + len(part)})
        text += part
    return {"text": text, "slots": slots, **fields}


def get_surface_forms(text, spans):
    return [(text[span.start : span.end], span.type) for span in spans]


RECORDS = [
    make_record("play ", ("yesterday", "title"), intent="music"),
    make_record("play ", ("let it be now", "title"), " please", intent="music"),
    make_record("play ", ("Nora", "title"), "'s album", intent="music"),
    make_record("start the ", ("art", "title"), " show", intent="music"),
    make_record("call ", ("O'Neil & Co.", "title")),
    make_record("play the news from ", ("yesterday", "date"), intent="news"),
    make_record("play ", ("yesterday", "date"), intent="news"),
    make_record("news of ", ("last week", "date"), intent="news"),
    make_record(("明天", "date"), "去", ("上海", "title")),
    make_record("play ", ("İzmir to Köln", "title"), " ", ("today", "date")),
    make_record("play un", ("plugged", "title")),
    make_record("stop it", intent="stop"),
]
