"""Teach ``shap.Explainer`` the ``game`` argument as soon as shap is imported.

Unpatched, shap ignores ``game=`` for some models and returns ordinary values. This module runs
at every interpreter start, so it stands outside the package and imports nothing but ``sys``.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_INTEGRATION = "fairness_shap_ext.integrations.shap"


def install() -> None:
    """Patch shap now if it is loaded, and whenever it is imported later. Safe to repeat."""
    if not any(isinstance(finder, _ShapFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _ShapFinder())
    if "shap" in sys.modules:
        _patch(sys.modules["shap"])


class _ShapFinder:
    """Lets the other finders locate shap, then patches it once it has run."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name != "shap":
            return None
        # Only the finders behind this one: a hook ahead of it may have delegated here.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _PatchingLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _PatchingLoader:
    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _patch(module)


def _patch(shap: "ModuleType") -> None:
    explainer = getattr(shap, "Explainer", None)
    if explainer is None or hasattr(explainer.__init__, "_takes_game"):
        return
    import functools
    import importlib

    original = explainer.__init__

    @functools.wraps(original)
    def __init__(self: "Any", *args: "Any", **kwargs: "Any") -> None:
        masker = args[1] if len(args) > 1 else kwargs.get("masker")
        ours: Any = getattr(sys.modules.get(_INTEGRATION), "FairnessMasker", ())
        if type(self) is explainer:
            if kwargs.get("game") is None:
                kwargs.pop("game", None)
            if "game" in kwargs or isinstance(masker, ours):
                # The way shap itself dispatches to its subclasses.
                self.__class__ = importlib.import_module(_INTEGRATION).FairnessExplainer
                self.__init__(*args, **kwargs)
                return
        elif isinstance(masker, ours):
            masker._refuse(type(self).__name__)
        original(self, *args, **kwargs)

    __init__._takes_game = True  # type: ignore[attr-defined]
    explainer.__init__ = __init__

    kinds = [explainer]
    for kind in kinds:  # the list grows as it is read
        kinds += [sub for sub in kind.__subclasses__() if _is_shaps(sub) and sub not in kinds]
        for name in ("__call__",) if kind is explainer else ("__init__", "__call__", "shap_values"):
            if name in vars(kind):
                setattr(kind, name, _refusing_games(vars(kind)[name]))


def _is_shaps(kind: type) -> bool:
    return kind.__module__.startswith("shap.")


def _refusing_games(method: "Any") -> "Any":
    """A method that takes any keyword would ignore ours, and give ordinary values."""
    import functools
    import inspect

    if not inspect.getfullargspec(method).varkw:
        return method

    @functools.wraps(method)
    def checked(self: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        for name in ("game", "sensitive_features"):
            if kwargs.get(name) is not None and _is_shaps(type(self)):
                raise TypeError(
                    f"{name} was given to a {type(self).__name__}, which would ignore it. Build "
                    "the explainer with shap.Explainer(model, background, game=...)."
                )
        return method(self, *args, **kwargs)

    # shap's load reads the signature in a way that does not follow __wrapped__.
    checked.__signature__ = inspect.signature(method)  # type: ignore[attr-defined]
    return checked
