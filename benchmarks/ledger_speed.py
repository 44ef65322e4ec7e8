"""What the ledger's updates cost, in CPU time on one thread. Encoding is left out.

    python benchmarks/ledger_speed.py update | edits | million

"update" learns one sample and predicts one, with probabilities, on Banking77's vectors: at 10,000 rows, and
at 100,000 noisy copies of them. The two take turns for 800 samples, so the mean includes the head's periodic
fresh solve. Retraining is logistic regression on the 10,000 rows.

"edits" relabels one of 2,000 rows of 64 numbers in a `Classifier`, and predicts one. A model that has had ten
such edits takes turns with one that has had 2,000, for a hundred more.

"million" learns a million synthetic rows of 384 features and ten labels, in deliveries of 50,000, and is
ready to predict after each. The peak memory is the whole process's, and needs Linux.
"""

import resource
import sys
import time

import numpy as np
from ledger_data import logistic, percent, text_set

from cl_lightning.ledger import Ledger, Rows

UPDATES, DELIVERY = 800, 50_000


def update() -> dict:
    data, random = text_set("banking77"), np.random.default_rng(0)
    x, y, ledgers = data["train_x"], data["train_y"], {}
    for size in (10_000, 100_000):
        chosen = random.permutation(size) % len(x)
        noise = random.normal(0, 0.01 * (size > len(x)), (size, x.shape[1])).astype(np.float32)
        ledgers[size] = Ledger()
        ledgers[size].learn(Rows([x[chosen] + noise]), y[chosen])
        ledgers[size].snapshot()
    seconds: dict[int, list[float]] = {size: [] for size in ledgers}
    retraining, order = [], random.permutation(len(data["test_y"]))
    for step in range(UPDATES):
        one, other = order[step : step + 1], order[step + 1 : step + 2]
        for size, ledger in ledgers.items():
            start = time.process_time()
            ledger.learn(Rows([data["test_x"][one]]), data["test_y"][one])
            ledger.snapshot().probabilities(Rows([data["test_x"][other]]))
            seconds[size].append(time.process_time() - start)
        if step % 400 == 200:
            start = time.process_time()
            logistic().fit(x[:10_000], y[:10_000]).predict_proba(data["test_x"][other])
            retraining.append(time.process_time() - start)
    means = {size: np.mean(times) for size, times in seconds.items()}
    return {
        "mean_milliseconds": {size: round(1000 * mean, 1) for size, mean in means.items()},
        "median_milliseconds": {size: round(1000 * np.median(times), 1) for size, times in seconds.items()},
        "longest_seconds": {size: round(max(times), 2) for size, times in seconds.items()},
        "retraining_seconds": round(np.mean(retraining), 2),
        "times_as_fast_as_retraining": round(np.mean(retraining) / means[10_000]),
        "times_slower_at_100000_rows": round(means[100_000] / means[10_000], 2),
    }


def edits() -> dict:
    from cl_lightning import Classifier

    random = np.random.default_rng(0)
    y = random.integers(10, size=2000)
    x = random.normal(size=(10, 64))[y] + random.normal(size=(len(y), 64))

    def edit(model: Classifier, row: int) -> float:
        start = time.process_time()
        model.relabel([row], (y[row] + random.integers(1, 10)) % 10).predict(x[:1])
        return time.process_time() - start

    models = {count: Classifier().fit(x, y, ids=range(len(y))) for count in (10, 2000)}
    for count, model in models.items():
        for step in range(count):
            edit(model, step % 100)
    seconds = np.median([[edit(model, row) for model in models.values()] for row in range(100)], axis=0)
    return {
        "median_milliseconds": dict(zip(models, (1000 * seconds).round(1).tolist(), strict=True)),
        "times_slower_after_2000_edits": round(seconds[1] / seconds[0], 2),
    }


def million() -> dict:
    random = np.random.default_rng(0)
    centres = 0.2 * random.standard_normal((10, 384), np.float32)

    def draw(count: int) -> tuple[Rows, np.ndarray]:
        labels = random.integers(len(centres), size=count)
        return Rows([centres[labels] + random.standard_normal((count, 384), np.float32)]), labels

    ledger, spent, seconds = Ledger(), 0.0, {}
    while len(ledger) < 1_000_000:
        rows, labels = draw(DELIVERY)
        start = time.process_time()
        ledger.learn(rows, labels)
        ledger.solution()
        spent += time.process_time() - start
        seconds[len(ledger)] = round(spent, 1)
        print(len(ledger), seconds[len(ledger)], flush=True)
    rows, labels = draw(5000)
    model = ledger.snapshot()
    return {
        "seconds_by_rows": seconds,
        "peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "accuracy": percent(np.array(model.classes)[model.scores(rows).argmax(1)] == labels),
    }


if __name__ == "__main__":
    if sys.argv[1:] not in (["update"], ["edits"], ["million"]):
        sys.exit(__doc__)
    figures = {"update": update, "edits": edits, "million": million}[sys.argv[1]]()
    from timing import save  # only now, since torch would count towards the peak memory

    save(f"ledger_{sys.argv[1]}", figures)
