"""Whole fields and ndarrays to and from PyTorch and Paddle."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from taijax.errors import TaichiRuntimeError, user_facing


def library(module: str, package: str, method: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise TaichiRuntimeError(f"{method}() needs the package {package}, which is not installed") from None


def _each(convert: Callable[[Any], Any], contents: Any) -> Any:
    return (
        {name: _each(convert, x) for name, x in contents.items()} if isinstance(contents, dict) else convert(contents)
    )


class Convertible:
    """Each conversion has the shape of `to_numpy()`, which for structs is a dict."""

    def to_numpy(self, *, keep_dims: bool = False, copy: bool | None = True) -> Any:
        raise NotImplementedError

    def from_numpy(self, arr: Any) -> None:
        """It takes the arrays of other libraries too."""
        raise NotImplementedError

    @user_facing
    def to_torch(self, device: Any = None, keep_dims: bool = False, *, copy: bool | None = True) -> Any:
        torch = library("torch", "torch", "to_torch")
        if copy is False and torch.device(device or "cpu").type != "cpu":
            raise TaichiRuntimeError(f"memory can be shared only with tensors on the CPU, not on {device}")
        contents = type(self).to_numpy(self, keep_dims=keep_dims, copy=copy)
        return _each(lambda array: torch.from_numpy(array).to(device or "cpu"), contents)

    @user_facing
    def to_paddle(self, place: Any = None, keep_dims: bool = False) -> Any:
        paddle = library("paddle", "paddlepaddle", "to_paddle")
        return _each(lambda array: paddle.to_tensor(array, place=place), type(self).to_numpy(self, keep_dims=keep_dims))

    def from_torch(self, arr: Any) -> None:
        type(self).from_numpy(self, arr)

    from_paddle = from_torch
