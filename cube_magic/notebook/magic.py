"""`%%cube`, and the hooks that IPython calls round each cell."""

from __future__ import annotations

import ast
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class
from traitlets import Any as Anything
from traitlets import Bool, Int, Unicode

from cube_magic.diagnostics import SourceError
from cube_magic.language import EXPORTS
from cube_magic.language.source import name_origin
from cube_magic.notebook import cells, functions
from cube_magic.notebook.flags import documented, read_flags
from cube_magic.notebook.library import library_cell
from cube_magic.notebook.outputs import Outputs
from cube_magic.notebook.reloading import teach_autoreload
from cube_magic.notebook.run import CellRun
from cube_magic.runtime.autotune import autotune
from cube_magic.runtime.devices import synchronize
from cube_magic.runtime.errors import Refusal
from cube_magic.runtime.kernel import cube

_IMPORTED = {**EXPORTS, "cube": cube, "autotune": autotune}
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
    controls = Bool(True, help="Controls under the inspector").tag(config=True)

    shell: Any

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.outputs = Outputs(shell)
        self._text = ""
        self._parsed: functions.CellCode | None = None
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
        code, self._parsed = self._parsed, None
        if code is None or not self._runs:
            raise UsageError(_MISPLACED)
        flags = read_flags(line, {name: getattr(self, name) for name in _OPTIONS})
        if code.foreign:
            raise UsageError(
                f"remove `@{code.foreign[0]}`: in a `%%cube` cell every top-level `def` is a kernel"
            )
        namespace = self.shell.user_ns
        namespace.update(
            {name: _IMPORTED[name] for name in sorted(code.names & _IMPORTED.keys() - namespace.keys())}
        )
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
            self._parsed = functions.mark_functions(module, self.shell.user_ns)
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
    shell.input_transformers_cleanup.append(magics.rewrite)
    shell.input_transformers_post.append(magics.note_text)
    shell.ast_transformers.append(magics)
    shell.events.register("pre_run_cell", magics.before_cell)
    shell.events.register("post_run_cell", magics.after_cell)


def unload_ipython_extension(shell: Any) -> None:
    magics = shell.magics_manager.registry.pop(CubeMagics.__name__, None)
    if magics is None:
        return
    magics.close()
    for kind, names in magics.magics.items():
        for name in names:
            shell.magics_manager.magics[kind].pop(name, None)
    shell.configurables.remove(magics)
    shell.input_transformers_cleanup.remove(magics.rewrite)
    shell.input_transformers_post.remove(magics.note_text)
    shell.ast_transformers.remove(magics)
    shell.events.unregister("pre_run_cell", magics.before_cell)
    shell.events.unregister("post_run_cell", magics.after_cell)
