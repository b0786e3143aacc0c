"""What "Test all" found, as plain JSON values: figures, tables, and each image's cases.

A table's cell is a text, or a link that sets the gallery's filters. The filter `class` keeps the
images with a case of that class, and `only` those with a case that has that title.
"""

from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from hoglbp_torch.page.serving import Json
from hoglbp_torch.task.cases import (
    Case,
    ClassCounts,
    Confusion,
    Fate,
    cases_in,
    count_classes,
    count_confusions,
)
from hoglbp_torch.task.report import Report
from hoglbp_torch.task.result import Result

_MAX_COLUMNS = 6  # of a whole confusion matrix

Table = list[list[str | Json]]  # the header, and then the rows


def shown_report(report: Report, images: Sequence[Json]) -> Json:
    """`images` has the tile of each of the report's samples, to which its outcome is added."""
    tiles, all_cases = [], []
    for row, judgement in enumerate(report.judgements):
        result = report.results[row]
        cases = cases_in(report.samples[row], result, judgement)
        all_cases += cases
        outcome = {
            "is_right": judgement.is_right,
            "summary": _summary(result, cases),
            "cases": [_shown_case(case, count) for case, count in Counter(cases).items()],
        }
        tiles.append(images[row] | outcome)

    has_verdicts = any(result.verdict for result in report.results)
    return {
        "figures": [piece.plain for piece in report.text if isinstance(piece, Text)],
        "images": tiles,
        "classes": _verdict_table(all_cases) if has_verdicts else _box_table(all_cases),
        "confusions": [_confusion_row(each) for each in count_confusions(all_cases)],
    }


def _summary(result: Result, cases: list[Case]) -> str:
    if result.verdict is not None:
        label, _ = result.verdict
        return f"called {label}"
    fates = Counter(case.fate for case in cases if case.is_mistake)
    counts = [f"{fates[fate]} {fate.name.lower()}" for fate in Fate if fates[fate]]
    return ", ".join(counts) or "no mistake"


def _shown_case(case: Case, count: int) -> Json:
    titles = [str(each) for each in (case, *case.parts)]
    if case.is_confusion:
        titles.append(_pair_title(case.truth, case.called))
    return {
        "text": str(case),
        "count": count,
        "is_mistake": case.is_mistake,
        "classes": case.classes,
        "titles": titles,
    }


def _pair_title(one: str, other: str) -> str:
    """It is the same in both directions."""
    return f"{' and '.join(sorted([one, other]))} confused"


def _confusion_row(confusion: Confusion) -> list[str | Json]:
    text = f"{confusion.truth} was called {confusion.called}"
    if confusion.times_reversed:
        text += f" ({confusion.times:,}), and the reverse ({confusion.times_reversed:,})"
    link = {"text": text, "filters": {"only": _pair_title(confusion.truth, confusion.called)}}
    return [link, f"{confusion.total:,}"]


def _class_link(name: str) -> Json:
    return {"text": name, "filters": {"class": name}}


def _count_link(count: int, case: Case) -> str | Json:
    if not count:
        return "0"
    return {"text": f"{count:,}", "filters": {"only": str(case)}, "is_mistake": case.is_mistake}


def _box_table(cases: list[Case]) -> Table:
    fates = [Fate.MISSED, Fate.FALSE]
    if any(case.fate is Fate.MISMEASURED for case in cases):
        fates.append(Fate.MISMEASURED)
    table: Table = [["Class", "True", *(fate.name.capitalize() for fate in fates), "Wrong"]]
    table += [_class_row(counts, fates) for counts in count_classes(cases)]
    return table


def _class_row(counts: ClassCounts, fates: list[Fate]) -> list[str | Json]:
    name = counts.name
    mistakes = [_count_link(counts.fates[fate], Case(fate, name, name)) for fate in fates]
    return [_class_link(name), f"{counts.true:,}", *mistakes, f"{counts.share_wrong:.0%}"]


def _verdict_table(cases: list[Case]) -> Table:
    """The whole confusion matrix if it is small, and otherwise each class's count of mistakes."""
    classes = count_classes(cases)
    verdicts = dict.fromkeys(case.called for case in cases)
    if len(verdicts) > _MAX_COLUMNS:
        rows = [_class_row(counts, [Fate.MISSED]) for counts in classes]
        return [["Class", "Images", "Missed", "Wrong"], *rows]

    # Columns in the order of the rows put the right answers on the diagonal.
    names = [counts.name for counts in classes]
    columns = list(dict.fromkeys([*(name for name in names if name in verdicts), *verdicts]))
    cells = {
        (case.truth, case.called): _count_link(count, case)
        for case, count in Counter(cases).items()
    }
    table: Table = [["True \\ called", *columns]]
    table += [[name, *(cells.get((name, verdict), "") for verdict in columns)] for name in names]
    return table
