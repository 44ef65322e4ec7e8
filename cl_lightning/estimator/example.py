"""Made-up support tickets, for the tutorial and the notebook."""

import csv
import itertools
import os
import random
from pathlib import Path

from cl_lightning.errors import UserError

# A ticket takes one phrase from each of its topic's lists.
_TOPICS = {
    "charge": (
        ["I was charged twice for", "The invoice shows a wrong amount for", "My bill lists a fee for"],
        ["my subscription", "last month", "the yearly plan", "an extra seat", "the premium plan"],
        ["Please correct the invoice.", "Check the amount charged.", "Can you explain the bill?"],
    ),
    "refund": (
        ["I want a refund for", "Please refund my money for", "I need my money back for"],
        ["the returned lamp", "a cancelled purchase", "the faulty kettle", "the shoes", "a torn jacket"],
        ["I sent it back.", "No refund has come.", "Where is my money?"],
    ),
    "login": (
        ["I forgot the password of", "I cannot sign in to", "The login code does not unlock"],
        ["my account", "the app", "your website", "my profile", "the customer portal"],
        ["I am locked out.", "Reset my password.", "Can you restore my login?"],
    ),
    "delivery": (
        ["The courier has not brought", "Tracking shows no progress for", "I am still waiting for"],
        ["my parcel", "the package", "my second box", "the shipment", "the replacement"],
        ["It was due on Monday.", "The delivery is overdue.", "When will it arrive?"],
    ),
    "privacy": (
        ["Send me a copy of", "Under the privacy law, erase", "Tell me who has seen"],
        ["my personal data", "the data you keep", "my personal details", "my records", "my private data"],
        ["I withdraw my consent.", "This is a privacy request.", "How long is data kept?"],
    ),
}
_OPENINGS = ["", "Hi. ", "Hello. "]
# For each file: a topic, the label that it is filed under, and the number of tickets.
_FILES = {
    "monday": [
        ("charge", "billing", 40),
        ("refund", "billing", 40),
        ("login", "login", 40),
        ("delivery", "delivery", 40),
    ],
    "tuesday": [("privacy", "privacy", 12), ("login", "login", 8)],
    "wednesday": [("refund", "refund", 25), ("charge", "billing", 10)],
    "thursday": [("login", "delivery", 60)],
    "trusted": [("charge", "billing", 20), *((topic, topic, 20) for topic in list(_TOPICS)[1:])],
    "inbox": [(topic, "", 1) for topic in _TOPICS],
}


def write_tickets(folder: str | os.PathLike[str] = ".") -> None:
    """Write a week of tickets, with the columns ticket, customer, text and intent, as six CSV files.

    On Monday, refunds are filed under billing. Tuesday brings the label privacy, Wednesday the label refund,
    and Thursday a batch of login tickets that were filed under delivery by mistake. `trusted.csv` has the
    right labels for testing, and `inbox.csv` has none. No file that exists is replaced.
    """
    paths = {name: Path(folder) / f"{name}.csv" for name in _FILES}
    if taken := [path for path in paths.values() if path.exists()]:
        raise UserError(f"{taken[0]} exists. Write the tickets into an empty folder.")
    Path(folder).mkdir(parents=True, exist_ok=True)
    draw, numbers = random.Random(0), itertools.count(1001)
    texts = {}
    for topic, parts in _TOPICS.items():
        every = [f"{a}{b} {c}. {d}" for a, b, c, d in itertools.product(_OPENINGS, *parts)]
        texts[topic] = sorted(every, key=lambda _: draw.random())
    for name, groups in _FILES.items():
        tickets = [(texts[topic].pop(), label) for topic, label, count in groups for _ in range(count)]
        tickets.sort(key=lambda _: draw.random())
        rows = [[f"T{next(numbers)}", f"C{int(40 * draw.random()):02}", *ticket] for ticket in tickets]
        width = 3 if name == "inbox" else 4
        with paths[name].open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(
                row[:width] for row in [["ticket", "customer", "text", "intent"], *rows]
            )
