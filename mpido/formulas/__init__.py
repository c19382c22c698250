"""Formulas in case files: parsed as data, differentiated and compiled."""

from mpido.formulas.formula import Formula
from mpido.formulas.pointwise import Kernel, compile_pointwise

__all__ = ["Formula", "Kernel", "compile_pointwise"]
