"""The IR after each pass, and the CUDA beside its source. Each stops once it has used its share of bytes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from cube_magic.inspector import words
from cube_magic.inspector.highlight import CUDA, IR, code, tokenize
from cube_magic.inspector.markup import Content, Markup, join, prose, radio, tag
from cube_magic.inspector.picture import CudaPart, IrHistory, IrRun, Picture
from cube_magic.inspector.views.source import source


def render_ir(history: IrHistory, budget: float, remark: str) -> Markup:
    last = len(history.stages) - 1
    choices = [
        _stage(history, stage, checked=name == "allocate") for stage, name in enumerate(history.stages)
    ]
    runs, complete = _within(budget, map(_run, history.runs))
    listing = tag("div", "scroll", tag("pre", "", runs), tabindex=0)
    ending = None if complete else _cut("IR", "`kernel.inspect().ir(stage)`")
    rules = tag("style", "", Markup("".join(_stage_rules(stage, last) for stage in range(last + 1))))
    passes = tag("form", "choices scroll", choices, role="radiogroup", aria_label="After this pass")
    note = tag("div", "remark", remark) if remark else None
    return join(note, tag("div", "ir", rules, passes, listing, data_stages=last), ending)


def _stage(history: IrHistory, stage: int, checked: bool) -> Markup:
    added, removed = history.changes(stage)
    change: Content = [
        tag("ins", "", f"+{added}" * (added > 0)),
        tag("del", "", f"−{removed}" * (removed > 0)),
    ]
    if stage == 0:
        change = words.counted(added, "line")
    elif not added + removed:
        change = "no change"
    button = radio("pass", f"p{stage}", checked)
    return tag("label", "", button, history.stages[stage], tag("small", "", change))


def _run(run: IrRun) -> Markup:
    classes = f"m{run.made}" + ("" if run.removed is None else f" x{run.removed}")
    return tag("span", classes, [(code(tokens), "\n") for tokens in tokenize(run.lines, IR)])


def _stage_rules(stage: int, last: int) -> str:
    """Hides what is not made yet or long gone, and marks what this stage did."""
    absent = [f".m{later}" for later in range(stage + 1, last + 1)] + [
        f".x{past}" for past in range(1, stage)
    ]
    rules = f":is({','.join(absent)}){{display:none}}"
    if stage:
        rules += f".m{stage}{{--change:var(--good);--sign:'+'}}.x{stage}{{--change:var(--bad);--sign:'−'}}"
    return f'.cube .ir[data-stages="{last}"]:has(.p{stage}:checked) pre{{{rules}}}'


def render_cuda(picture: Picture, parts: Sequence[CudaPart], budget: float) -> Markup:
    head = picture.headline
    checks = sum(part.checks for part in parts)
    facts = [f"{words.counted(checks, 'check')} not proved away" if checks else "No checks remain"]
    if head.registers is not None:
        spills = f"{words.exact(head.spill_bytes)} spilled" if head.spill_bytes else "no spills"
        facts = [
            f"{words.counted(head.registers, 'register')} per unit on {head.target.name}",
            spills,
            *facts,
        ]
    pairs, complete = _within(budget, (_pair(picture, part) for part in parts))
    ending = None if complete else _cut("CUDA", "`kernel.compile(...).cuda_source`")
    listing = tag("div", "scroll", tag("div", "cuda", pairs), tabindex=0)
    return join(tag("div", "remark facts", " · ".join(facts)), listing, ending)


def _pair(picture: Picture, part: CudaPart) -> Markup:
    flag = tag("em", "flag warning", words.counted(part.checks, "check")) if part.checks else None
    listing = tag("pre", "", [(code(tokens), "\n") for tokens in tokenize(part.lines, CUDA)])
    if part.row is None:
        return tag("div", "", tag("div", "line"), listing)
    return tag("div", "", tag("div", "line", source(picture.rows[part.row], flag)), listing)


def _within(budget: float, pieces: Iterable[Markup]) -> tuple[list[Markup], bool]:
    kept: list[Markup] = []
    for piece in pieces:
        budget -= len(piece.encode())
        if budget < 0:
            return kept, False
        kept.append(piece)
    return kept, True


def _cut(tab: str, whole: str) -> Markup:
    """The button shows only where a running kernel can answer it."""
    text = prose(f"The listing is cut short to keep the notebook small. {whole} gives all of it.")
    return tag("div", "remark", text, tag("button", "show-all", "Show all", data_tab=tab))
