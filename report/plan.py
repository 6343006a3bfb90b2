"""The report of `plan`: which update policy to deploy, and how sure that is."""

import shlex

from ..core.dates import ARRIVALS
from ..evaluation.continual import scored_arrivals
from ..evaluation.predictions import Predictions
from ..search_spaces.update_plan import NEVER, Policy, UpdatePlan
from ..sim.settings import ReportSettings
from . import curves, operating, tables
from .answer import order_sentences, top_of_the_ladder
from .drawing import COLOURS, Drawing, drawn
from .groups import group_runs
from .page import Page, Section
from .simulations import audit_of, page_of, subgroup_tables
from .tables import LEADING_SCORES, METRIC_NAMES, Table, size, with_interval

_PARTS = {
    "validation": "validation patients",
    "train": "training patients, each before they were learned",
    "test": "test patients",
    "earlier": "earlier patients",
    "later": "later patients",
}


def plan_page(plan: UpdatePlan, settings: ReportSettings) -> Page:
    chosen = plan.chosen
    scored = [plan.arrivals(run, plan.basis[1]) for run in chosen.runs]
    rows = Predictions.concat(own.predictions for own in scored)
    audited, audit_section = audit_of(chosen.runs, scored, "the choice")
    shown = [own for own in plan.policies if own is chosen or not own.is_on_the_ladder]
    arrivals = [Predictions.concat(scored_arrivals(run.predictions) for run in own.runs) for own in shown]
    looks = [{"label": own.name, "color": COLOURS[at], "marker": "os^D"[at], "ms": 4} for at, own in enumerate(shown)]
    sections = [
        Section(
            "The policies",
            f"Every policy diagnosed the same samples as they came in, and those after {plan.first_period_end} count. "
            "Never updating learns until that day. The cheapest policy comes first, and the choice is the first that "
            f"is within {plan.config['tolerance']:g} of the best where it chooses. In brackets are 95% intervals.",
            [policy_table(plan)],
            [_scores(plan)],
        ),
        Section("Trials without a result", tables=[tables.unfinished(plan.trials)]),
        audit_section,
        Section(
            "Over time",
            drawings=[curves.accuracy_on_arrival(arrivals, looks), curves.drift(chosen.runs[0].predictions)],
        ),
        Section("More scores", f"On the {_PARTS[plan.basis[1]]}.", [_more_scores(plan)]),
        Section(
            f"In detail: {chosen.name}",
            f"On the {_PARTS[plan.basis[1]]}.",
            [
                operating.per_class(rows, "classes"),
                *subgroup_tables(chosen.runs[0].facts, scored, settings.by, "chosen"),
            ],
            operating.curves(rows, "chosen"),
        ),
    ]
    answer = [*_recommendation(plan), *order_sentences(group_runs(chosen.runs)[0]), *audited]
    return page_of(answer, sections, [run.config for run in plan.runs])


def _recommendation(plan: UpdatePlan) -> list[str]:
    chosen, metric = plan.chosen, METRIC_NAMES[plan.metric]
    choosers, scorers = (operating.patients_in(plan.arrivals(chosen.runs[0], part).predictions) for part in plan.basis)
    first = [
        f"{_advice(chosen)} {metric}: {with_interval(chosen.scoring)} on {scorers} {_PARTS[plan.basis[1]]}, "
        f"with {size(chosen.runs[0].summary.memory_bytes)} of memory and {chosen.mean('learn_seconds'):.0f} s of "
        "training over the whole archive."
    ]
    updating = max((own for own in plan.policies if own.name != NEVER), key=plan.merit, default=None)
    never = next((own for own in plan.policies if own.name == NEVER), None)
    if min(choosers, scorers) < operating.FEWEST_PATIENTS:
        first.append("These are too few patients to rely on. --holdout 0 chooses and scores on all of them.")
    if never and updating:
        first.append(_worth_updating(plan, updating if chosen is never else chosen, never))
    others = [own for own in plan.policies if own is not chosen]
    alike = [own.name for own in others if not (own.choosing - chosen.choosing).beyond_noise]
    doubt = "It differs from every other policy beyond noise there."
    if alike:
        first.append(f"The data cannot tell the choice from {len(alike)} of the {len(others)} other policies.")
        doubt = f"These were within noise of it there: {'; '.join(alike)}."
    sentences = [" ".join(first), f"It was chosen on {choosers} {_PARTS[plan.basis[0]]}. {doubt}"]
    sign = -1 if plan.metric == "log_loss" else 1
    gaps = {own.name: own.scoring - chosen.scoring for own in others}
    if better := [name for name, gap in gaps.items() if gap.beyond_noise and sign * gap.value > 0]:
        sentences.append(
            f"The choice did not hold up. On the {_PARTS[plan.basis[1]]}, these did better: {'; '.join(better)}."
        )
    ladder = [own for own in plan.policies if own.is_on_the_ladder]
    if ladder:
        budget = (chosen if chosen.is_on_the_ladder else max(ladder, key=plan.merit)).runs[0].settings.budget
        if budget == max(own.runs[0].settings.budget for own in ladder):
            sentences.append(
                ("" if chosen.is_on_the_ladder else f"For {ladder[0].runs[0].settings.method}, ")
                + top_of_the_ladder(budget)
            )
    return [*sentences, f"To deploy it: {_command(chosen)}"]


def _advice(policy: Policy) -> str:
    own = policy.runs[0].settings
    if policy.name == NEVER:
        return f"Keep the model of {own.freeze_after}: no updating policy did better where the choice was made."
    if own.method == "retrain":
        return "Keep everything, and retrain from scratch each month."
    return f"Update {own.method} {own.arrivals}, with K = {own.budget}."


def _worth_updating(plan: UpdatePlan, updating: Policy, never: Policy) -> str:
    gap = updating.scoring - never.scoring
    difference = f"{updating.name} differs from never updating by {with_interval(gap)}"
    if not gap.beyond_noise:
        return f"The data cannot tell whether updating helps: {difference}."
    return f"Updating {'helps' if (gap.value > 0) != (plan.metric == 'log_loss') else 'harms'}: {difference}."


def _command(policy: Policy) -> str:
    own = policy.runs[0].settings
    every = next(period for period, arrivals in ARRIVALS.items() if arrivals == own.arrivals)
    model = shlex.quote(str(policy.runs[0].folder / "model"))
    if policy.name == NEVER:
        return f"diagnose with {model}."
    waits = " It stores each day's samples, and retrains by itself." * (own.method == "retrain")
    return f"copy {model} to MODEL, and run `hemostream update MODEL COHORT --every {every}`.{waits}"


def policy_table(plan: UpdatePlan) -> Table:
    metric = METRIC_NAMES[plan.metric]
    header = [
        "Policy",
        *(f"{metric}, {part}" for part in plan.basis),
        "Difference from the choice",
        "Training, s",
        "Memory",
    ]
    rows = [
        [
            own.name,
            with_interval(own.choosing),
            with_interval(own.scoring),
            "chosen" if own is plan.chosen else with_interval(own.scoring - plan.chosen.scoring),
            f"{own.mean('learn_seconds'):.1f}",
            size(own.runs[0].summary.memory_bytes),
        ]
        for own in plan.policies
    ]
    return Table("policies", header, rows)


def _more_scores(plan: UpdatePlan) -> Table:
    metrics = [metric for metric in LEADING_SCORES if metric != plan.metric]
    columns = [plan.estimates(metric, plan.basis[1]) for metric in metrics]
    rows = [[own.name, *(with_interval(column[own.name]) for column in columns)] for own in plan.policies]
    return Table("more-scores", ["Policy", *(METRIC_NAMES[metric] for metric in metrics)], rows)


def _scores(plan: UpdatePlan) -> Drawing:
    drawing = Drawing(
        "policies", f"Each policy on the {_PARTS[plan.basis[1]]}, with its 95% interval. The choice is orange."
    )
    with drawn(drawing, 6, 0.8 + 0.26 * len(plan.policies)) as figure:
        axes = figure.subplots()
        for at, own in enumerate(plan.policies):
            colour = COLOURS[own is plan.chosen]
            axes.plot(own.scoring.interval, [at, at], color=colour)
            axes.plot(own.scoring.value, at, "o", color=colour)
        axes.set_yticks(range(len(plan.policies)), [own.name for own in plan.policies])
        axes.invert_yaxis()
        axes.grid(axis="x")
        axes.set_xlabel(METRIC_NAMES[plan.metric])
    return drawing
