"""`%%cube`, and the hooks that IPython calls round each cell."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any

import IPython
from IPython.core.error import UsageError
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class
from traitlets import Any as Anything
from traitlets import Bool, Int, Unicode

from cube_magic.diagnostics import Source, SourceError
from cube_magic.language.source import name_origin
from cube_magic.notebook import cells, functions, mistakes
from cube_magic.notebook.editor.completion import complete
from cube_magic.notebook.editor.help import Help
from cube_magic.notebook.flags import documented, read_flags
from cube_magic.notebook.library import library_cell
from cube_magic.notebook.outputs import Outputs
from cube_magic.notebook.reloading import teach_autoreload
from cube_magic.notebook.run import CellRun
from cube_magic.notebook.tracebacks import show_traceback
from cube_magic.runtime.devices import synchronize
from cube_magic.runtime.errors import Refusal

_OPTIONS = ("backend", "arch", "cube_dim", "checked", "fast_math", "max_registers", "reuse", "check", "quiet")
_MISPLACED = "`%%cube` must be the first line of its cell. Move what is above it to a cell of its own"


@magics_class
class CubeMagics(Magics):
    """The defaults of a notebook's `%%cube` cells."""

    backend = Unicode(None, allow_none=True, help="cuda, cpu, sim or vulkan").tag(config=True)
    arch = Unicode(None, allow_none=True, help="The GPU to lay out for, such as sm_86").tag(config=True)
    cube_dim = Anything(None, allow_none=True, help="The cube's size without a launch").tag(config=True)
    checked = Bool(None, allow_none=True, help="Bounds checks").tag(config=True)
    fast_math = Bool(None, allow_none=True, help="Approximate math functions").tag(config=True)
    max_registers = Int(None, allow_none=True, help="A cap on the registers of one unit").tag(config=True)
    reuse = Bool(None, allow_none=True, help="Shared buffers may share bytes").tag(config=True)
    check = Bool(False, help="Launch in the checking simulator").tag(config=True)
    quiet = Bool(False, help="No inspector").tag(config=True)
    controls = Bool(True, help="Controls above the inspector").tag(config=True)

    shell: Any

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.outputs = Outputs(shell)
        self.help = Help(shell)
        self.hooks = ExitStack()
        """Takes the extension out of the shell again."""
        self._text = ""
        self._parsed: tuple[functions.CellCode, str] | None = None
        self._next_count: int = self.shell.execution_count
        """Read between cells, since IPython's versions differ on when in a cell they raise it."""
        self._runs: list[CellRun | None] = []
        """One for each cell that is running, since a cell may run another. None until it says `%cube`."""

    @property
    def _title(self) -> str:
        return f"cell [{self._next_count}]"

    @cell_magic("cube")  # type: ignore[arg-type]
    @documented
    def cube_cell(self, line: str, cell: str) -> Any:
        """Makes the cell's top-level functions GPU kernels, runs the cell, and shows their shared memory."""
        # Only CUDA C++ and cells within cells get here: `rewrite` takes the rest.
        __tracebackhide__ = True
        body = cells.tidy(cell)
        if refusal := cells.cuda_error(body):
            raise refusal
        source = self.shell.transform_cell("".join([f"%cube {line}\n", *body]))
        self._runs.append(None)
        try:
            value = self._execute(source)
        except BaseException as error:
            self._end(self._runs.pop(), None, error)
            raise
        self._end(self._runs.pop(), value, None)
        return value

    def _execute(self, source: str) -> object:
        """As IPython runs a cell: its source is kept for tracebacks, and its last expression is its value."""
        compiler, namespaces = self.shell.compile, (self.shell.user_global_ns, self.shell.user_ns)
        filename = compiler.cache(source, self.shell.execution_count)
        module = self.shell.transform_ast(compiler.ast_parse(source, filename))
        last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
        exec(compiler(module, filename, "exec"), *namespaces)
        return eval(compiler(ast.Expression(last.value), filename, "eval"), *namespaces) if last else None

    @line_magic("cube")  # type: ignore[arg-type]
    def cube_line(self, line: str) -> None:
        """What the first line of a `%%cube` cell becomes. See `%%cube?`."""
        parsed, self._parsed = self._parsed, None
        if parsed is None or not self._runs:
            raise UsageError(_MISPLACED)
        code, text = parsed
        flags = read_flags(line, {name: getattr(self, name) for name in _OPTIONS})
        namespace = self.shell.user_ns
        missing = code.names & cells.LANGUAGE.keys() - namespace.keys()
        namespace.update({name: cells.LANGUAGE[name] for name in sorted(missing)})
        cell = Source("%%cube", self._title, 1, tuple(text.split("\n")))
        for function in code.functions:
            mistakes.refuse_foreign_decorators(function)
            mistakes.answer_questions(function, cell, self.help)
            mistakes.refuse_indented_launch(function, code.launchable, cell, namespace)
        with_controls = self.controls and hasattr(self.shell, "kernel")
        run = self._runs[-1] = CellRun(code, flags, self._title, self.outputs.cell, with_controls)
        self.shell.push({functions.DECORATOR: run.define}, interactive=False)

    @line_magic("%cube")  # type: ignore[arg-type]
    def misplaced(self, line: str) -> None:
        """What IPython takes `%%cube` for below the first line of a cell."""
        raise UsageError(_MISPLACED)

    @line_magic("cube_load")  # type: ignore[arg-type]
    def cube_load(self, line: str) -> None:
        """`%cube_load NAME` replaces this cell with the source of a kernel in `cube_magic.kernels`."""
        self.shell.set_next_input(library_cell(line), replace=True)

    def rewrite(self, lines: list[str]) -> list[str]:
        """As one of IPython's transformers of input. `%%time` keeps no source, so it gets the cell magic."""
        return lines if self._runs else cells.rewrite(lines)

    def note_text(self, lines: list[str]) -> list[str]:
        """As IPython's last transformer of input."""
        self._text = "".join(lines)
        return lines

    def visit(self, module: ast.Module) -> ast.Module:
        """As one of IPython's transformers of syntax trees."""
        cells.mend_cached_lines(self._text)
        if isinstance(module, ast.Module) and functions.is_cube_cell(module):
            self._parsed = functions.mark_functions(module, self.shell.user_ns), self._text
        return module

    def before_cell(self, info: ExecutionInfo) -> None:
        if not self._runs:
            self.outputs.begin_cell(getattr(info, "cell_id", None))
        # A plain cell may hold a helper too, and Jupyter names each cell after a temporary file.
        name_origin(
            self.shell.compile.get_code_name(info.raw_cell, info.raw_cell, self._next_count), self._title
        )
        self._runs.append(None)

    def after_cell(self, result: ExecutionResult | None) -> None:
        """An error raised here would be printed but not stop Run All, so it goes into the result."""
        if result and result.info and not (result.info.raw_cell or "").strip():
            return  # IPython did not call `before_cell` for it
        run = self._runs.pop() if self._runs else None
        if not self._runs:
            self._next_count = self.shell.execution_count
            teach_autoreload()
            self.outputs.let_go()
        error = (result.error_before_exec or result.error_in_exec) if result else KeyboardInterrupt()
        try:
            self._end(run, result.result if result else None, error)
        except (Exception, KeyboardInterrupt) as late:
            is_users = isinstance(late, SourceError | Refusal | UsageError)
            self.shell.showtraceback((type(late), late, None if is_users else late.__traceback__))
            if result and result.success:
                result.error_in_exec = late
                self.shell.last_execution_succeeded = False

    def close(self) -> None:
        """A cell that unloads the extension never gets to `after_cell`."""
        for run in filter(None, self._runs):
            run.stop()
        self.outputs.close_all()

    def _end(self, run: CellRun | None, value: object, error: BaseException | None) -> None:
        try:
            if run:
                run.finish(value, error, lambda subject: self.outputs.show(subject, self.controls))
        finally:
            if not isinstance(error, KeyboardInterrupt):
                synchronize()


def load_ipython_extension(shell: Any) -> None:
    unload_ipython_extension(shell)
    magics = CubeMagics(shell)
    shell.register_magics(magics)
    for hooks, hook in (
        (shell.input_transformers_cleanup, magics.rewrite),
        (shell.input_transformers_post, magics.note_text),
        (shell.ast_transformers, magics),
        *[(shell.Completer.custom_matchers, complete)] * (IPython.version_info >= (8, 6)),
    ):
        hooks.append(hook)
        magics.hooks.callback(hooks.remove, hook)
    for event, hook in ("pre_run_cell", magics.before_cell), ("post_run_cell", magics.after_cell):
        shell.events.register(event, hook)
        magics.hooks.callback(shell.events.unregister, event, hook)
    magics.hooks.enter_context(_wrapped(shell, "showtraceback", show_traceback))
    magics.hooks.enter_context(_wrapped(shell, "_object_find", magics.help.find))
    if hasattr(getattr(shell, "kernel", None), "do_inspect"):
        magics.hooks.enter_context(_wrapped(shell.kernel, "do_inspect", magics.help.inspect))


@contextmanager
def _wrapped(owner: object, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """The wrapper gets the method, then its arguments. What another extension puts there later, stays."""
    method = getattr(owner, name)
    wrapped = wraps(method)(partial(wrapper, method))
    setattr(owner, name, wrapped)
    yield
    if getattr(owner, name) is wrapped:
        setattr(owner, name, method)


def unload_ipython_extension(shell: Any) -> None:
    magics = shell.magics_manager.registry.pop(CubeMagics.__name__, None)
    if magics is None:
        return
    magics.close()
    magics.hooks.close()
    for kind, names in magics.magics.items():
        for name in names:
            shell.magics_manager.magics[kind].pop(name, None)
    shell.configurables.remove(magics)
