"""One run of one `%%cube` cell: the kernels that it defines and launches, and what is shown when it ends."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from types import FunctionType

from cube_magic.diagnostics import CompileError
from cube_magic.frontend.host.bytecode import names_read
from cube_magic.inspector import Inspection, words
from cube_magic.language import EXPORTS
from cube_magic.language.annotations import annotations_of, is_ours
from cube_magic.language.function import CubeFunction
from cube_magic.language.intrinsics import needs_device
from cube_magic.language.parameters import ArraySpec
from cube_magic.language.source import name_origin
from cube_magic.notebook.checks import CheckedLaunches
from cube_magic.notebook.export import Cell, export
from cube_magic.notebook.flags import Flags
from cube_magic.notebook.functions import CellCode
from cube_magic.notebook.subject import Subject
from cube_magic.pipeline import choose_cube_dim
from cube_magic.runtime.compile.compiled import CompiledKernel
from cube_magic.runtime.errors import FindingsError, MissingExamples
from cube_magic.runtime.kernel import Kernel
from cube_magic.runtime.launch.interception import Call, Interceptor

_OTHER_SIZES = (32, 1024, 1, (8, 8), (32, 32))
"""Tried after an error, to tell whether it hangs on the size that was guessed."""
_FOR_THE_HOST = (
    "`{name}` is left to the host, since `{parameter}` has no annotation of a kernel's. "
    "Move it to a plain cell, or for a kernel write one such as `{parameter}: Array[f32]`"
)


class _Calls(dict[CubeFunction, Call]):
    """The last of each kernel. Only buttons need the arguments, and a cell may free an array before it ends."""

    def __init__(self, with_arguments: bool) -> None:
        self._with_arguments = with_arguments
        self.checked = CheckedLaunches()

    def __setitem__(self, function: CubeFunction, call: Call) -> None:
        if call.launch.report is not None:
            self.checked.add(function, Subject.launched(call))
        super().__setitem__(
            function, call if self._with_arguments else call._replace(shape=None, args=(), kwargs={})
        )


class CellRun:
    def __init__(
        self, code: CellCode, flags: Flags, origin: str, cell_id: str | None, with_controls: bool
    ) -> None:
        self._code = code
        self._cell_id = cell_id
        self._flags = flags
        self._origin = origin
        self._defined: dict[str, Kernel] = {}
        self._calls = _Calls(with_arguments=with_controls and not flags.quiet)
        self._watch = Interceptor(flags.settings, flags.check, self._calls).start()

    def define(self, function: FunctionType) -> Kernel:
        name_origin(function.__code__.co_filename, self._origin)
        kernel = self._defined[function.__name__] = Kernel(function, self._flags.settings)
        function.__annotations__ = _for_help(annotations_of(kernel.function))
        return kernel

    def stop(self) -> None:
        self._watch.stop()
        self._watch.calls.clear()

    def finish(
        self, value: object, error: BaseException | None, show: Callable[[Subject | str], None]
    ) -> None:
        """A kernel that is the cell's `value` has shown itself. After an `error`, only what explains it is shown."""
        self._watch.stop()
        launched = [Subject.launched(call) for call in self._watch.calls.values()]
        self._watch.calls.clear()
        for text in self._calls.checked.texts(quiet=self._flags.quiet):
            show(text)
        if error is None:
            subjects = self._subjects(launched)
        else:
            explains = isinstance(error, CompileError | FindingsError)
            subjects = (
                s
                for s in launched
                if explains and (not s.compiled.fits or (s.report is not None and s.report.findings))
            )
        for subject in subjects:
            if not self._flags.quiet and (isinstance(subject, str) or not _is_picture_of(subject, value)):
                show(subject)
        if error is None and self._flags.export:
            functions = {kernel.name: kernel for kernel in self._kernels()}
            kernels = frozenset(functions.keys() - self._code.not_kernels or functions)
            show(export(Cell(self._cell_id, functions, kernels, self._code.binds), self._flags.export))

    def _kernels(self) -> list[Kernel]:
        """As the notebook has them, which is with the options of a `@cube(...)` above the `def`."""
        bound = [(kernel, kernel.function.__globals__.get(name)) for name, kernel in self._defined.items()]
        return [k if isinstance(k, Kernel) and k.function is plain.function else plain for plain, k in bound]

    def _subjects(self, launched: list[Subject]) -> Iterator[Subject | str]:
        yield from launched
        functions = {subject.kernel.function for subject in launched}
        for kernel in self._kernels():
            if kernel.function not in functions and kernel.name not in self._code.not_kernels:
                if parameter := _annotated_for_the_host(kernel):
                    yield _FOR_THE_HOST.format(name=kernel.name, parameter=parameter)
                    continue
                yield from _preview(kernel)
                if self._flags.check:
                    yield f"`{kernel.name}` was not checked, since the cell did not launch it"


def _for_help(annotations: dict[str, object]) -> dict[str, object]:
    """The cell left them unevaluated. `kernel?` would show `comptime` with the path of its module."""
    names = {id(value): name for name, value in EXPORTS.items() if type(value) is type}
    return {
        k: names.get(id(value), value) for k, value in annotations.items() if not isinstance(value, Exception)
    }


def _is_picture_of(subject: Subject, value: object) -> bool:
    if isinstance(value, Kernel):
        return value.function is subject.kernel.function
    if isinstance(value, Inspection):
        return value.compiled is subject.compiled.result
    return isinstance(value, CompiledKernel) and value._variant is subject.compiled


def _annotated_for_the_host(kernel: Kernel) -> str | None:
    """A parameter such as `x: np.ndarray`, of a function that plain Python can run."""
    if any(needs_device(EXPORTS.get(name)) for name in names_read(kernel.function)):
        return None
    annotations = annotations_of(kernel.function)
    if any(isinstance(annotation, ArraySpec | Exception) for annotation in annotations.values()):
        return None
    return next(
        (name for name, value in annotations.items() if name != "return" and not is_ours(value)), None
    )


def _preview(kernel: Kernel) -> Iterator[Subject | str]:
    guessed = kernel._settings.cube_dim is None
    try:
        subject = Subject(kernel, kernel._launcher.preview(), guessed=guessed)
    except MissingExamples as needs:
        yield str(needs)
        return
    except CompileError as error:
        if not (guessed and _hangs_on_guess(kernel, error)):
            raise
        yield f"`{kernel.name}` does not compile for {_guess(kernel)}, on line {error.line}: {error.message}"
        return
    if subject.compiled.fits:
        yield subject
    elif guessed and _fits_another_size(kernel):
        yield replace(subject, remarks=(f"It does not fit with {_guess(kernel)}.",))
    else:
        yield subject
        subject.compiled.require_fit()


def _guess(kernel: Kernel) -> str:
    return f"{words.units(choose_cube_dim(kernel))}, which is a guess (launch it, or give `--cube-dim`)"


def _hangs_on_guess(kernel: Kernel, error: CompileError) -> bool:
    reads_size = any(name.startswith("CUBE_DIM") for name in names_read(kernel.function))
    if reads_size and error.span and error.span.source.text_of(error.span.line).lstrip().startswith("assert"):
        return True
    for size in _OTHER_SIZES:
        try:
            kernel._launcher.preview(cube_dim=size)
        except CompileError as other:
            if other.span == error.span:
                continue
        return True
    return False


def _fits_another_size(kernel: Kernel) -> bool:
    for size in _OTHER_SIZES:
        with suppress(CompileError):
            if kernel._launcher.preview(cube_dim=size).fits:
                return True
    return False
