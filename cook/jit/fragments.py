"""Compiling a function that only kernels call no further than they need, which shortens the first run."""

from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen, compiler


class _Fragment(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into kernels. numba would optimise and assemble it on its own as well."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        whole = self._get_module_for_linking()  # It is kept from here on.
        environments = (str(each) for each in whole.global_variables if "NumbaEnv" in each.name)
        self._final_module = llvm.parse_assembly("\n".join(environments))  # All that numba looks up.
        super()._finalize_final_module()


class FragmentCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Fragment(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
