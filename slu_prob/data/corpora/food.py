"""Documents about food: descriptions of dishes and reviews of restaurants, with their cuisines."""

import json

from slu_prob.data.corpora.sources import fetch_path, read_csv_rows
from slu_prob.data.records import Record


def load_dishes() -> list[Record]:
    """Load WorldCuisines, prefixing each description with the dish name, which it may omit."""
    records = []
    for row in read_csv_rows(fetch_path("worldcuisines/final_data.csv")):
        description = row["Text Description"].strip()
        cuisines = sorted({name.lower() for name in json.loads(row["Cuisines"])} - {"global"})
        if description and cuisines:
            text = f"{row['Name'].strip()}: {description}"
            records.append(Record(text=text, facets={"cuisine": cuisines}, source="dishes"))
    return records


def load_restaurant_reviews() -> list[Record]:
    """Load DSTC11's reviews of Cambridge restaurants, with cuisines from MultiWOZ's table."""
    directory = fetch_path("cambridge_restaurants")
    entries_by_id = json.loads((directory / "knowledge.json").read_bytes())["restaurant"]
    return [
        Record(
            text=" ".join(review["sentences"].values()),
            facets={"cuisine": restaurant["food"]},
            source="reviews",
        )
        for restaurant in json.loads((directory / "restaurant_db.json").read_bytes())
        for review in entries_by_id[restaurant["id"]]["reviews"].values()
    ]
