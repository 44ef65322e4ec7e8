"""Print the table in docs/tutorials/drift.md, from the recorded runs of `experiment=drift_table`."""

from record import read

from cl_lightning.reporting import Report
from cl_lightning.reporting._formats import markdown_table
from cl_lightning.reporting._printing import plus_minus

METRICS = ["prequential_accuracy", "repeat_last_label_accuracy"]
STREAMS = ("electricity", "weather", "outdoor", "spam", "sea", "moving_rbf")


def table() -> str:
    found = Report(read("drift_table")["runs"], METRICS, None, {}, lambda *names: {}, [])
    if found.notes:
        raise ValueError(f"The recorded runs cannot all be compared. {' '.join(found.notes)}")
    rows = [["stream", "delay", "no change", *found.table.index]]
    for stream in STREAMS:
        for delay in (0, 100):
            figures = 100 * found.table[f"{stream} label_delay={delay}"]
            pairs = zip(figures[METRICS[0]], figures[f"{METRICS[0]}_std"], strict=True)
            no_change = f"{figures[METRICS[1]].mean():.1f}"
            rows.append([stream, str(delay), no_change, *(plus_minus(*pair, places=1) for pair in pairs)])
    ranks = found.ranks.set_index("learner")["mean_rank"][found.table.index]
    return markdown_table([*rows, ["mean rank", "", "", *(f"{rank:.2f}" for rank in ranks)]])


if __name__ == "__main__":
    print(table())
