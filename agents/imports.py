"""What a source text imports, read without running it."""

import ast
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name


@cache
def imports(text: bytes, package: str | None) -> frozenset[str]:
    """Every name that may be a module, wherever in the text it is imported."""
    names = []
    with suppress(SyntaxError, ImportError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
            elif isinstance(node, ast.Call) and "import_module" in vars(node.func).values():
                names += [str(one.value) for one in node.args[:1] if isinstance(one, ast.Constant)]
    return frozenset(names)
