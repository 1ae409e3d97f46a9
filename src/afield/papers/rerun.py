"""Running the chosen tables of the two papers."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from afield.errors import InputError, listing
from afield.io.outputs import check_outputs
from afield.learners.parameters import check_choice
from afield.papers import exemplars, multistlp, sensitivity
from afield.papers.data import EXEMPLAR_TASKS, MULTISTLP_TASKS, check_folder
from afield.papers.tables import PaperTable

PAPERS = {"exemplars": ("1", "2"), "multistlp": (*multistlp.TABLES, "sensitivity")}


def rerun(
    folder: Path,
    *,
    paper: str | None = None,
    tables: Sequence[str] = (),
    tasks: Sequence[str] = (),
    plots: Path | None = None,
    quick: bool = False,
) -> Iterator[PaperTable]:
    """Each table as it is finished. With no choice made, all tables on all their tasks."""
    check_choice("--paper", paper, (*PAPERS, None))
    offered = [table for name, own in PAPERS.items() if paper in (None, name) for table in own]
    for table in tables:
        check_choice("--table", table, offered)
    chosen = set(tables or offered)
    exemplar_tasks = [task for task in EXEMPLAR_TASKS if chosen & set(PAPERS["exemplars"])]
    multistlp_tasks = [task for task in MULTISTLP_TASKS if chosen & set(PAPERS["multistlp"])]
    names = [task.name for task in exemplar_tasks + multistlp_tasks]
    if unknown := [name for name in tasks if name not in names]:
        raise InputError(f"These tables have no task {listing(unknown)}. Choose from {listing(names, 20)}.")
    exemplar_tasks = [task for task in exemplar_tasks if task.name in (tasks or names)]
    multistlp_tasks = [task for task in multistlp_tasks if task.name in (tasks or names)]
    check_folder(folder, exemplar_tasks + multistlp_tasks)
    if plots is not None:
        if not multistlp_tasks or "sensitivity" not in chosen:
            raise InputError("--plots draws MultiSTLP's sensitivity. Add --table sensitivity, and one of its tasks.")
        check_outputs(sensitivity.plot_paths(plots).values(), [])

    if exemplar_tasks and "1" in chosen:
        yield exemplars.generalisation_table(folder, exemplar_tasks, quick)
    if exemplar_tasks and "2" in chosen:
        yield exemplars.adaptation_table(folder, exemplar_tasks, quick)
    if multistlp_tasks and chosen & set(multistlp.TABLES):
        scores = multistlp.run_experiments(folder, multistlp_tasks, quick)
        yield from (multistlp.score_table(scores, table) for table in multistlp.TABLES if table in chosen)
        if "10" in chosen and (tests := multistlp.wilcoxon_table(scores, multistlp_tasks)).cells.size:
            yield tests
    if multistlp_tasks and "sensitivity" in chosen:
        sensitivities = sensitivity.sensitivity_table(folder, multistlp_tasks, quick)
        if plots is not None:
            sensitivity.write_plots(sensitivities.figures, plots)
        yield sensitivities
