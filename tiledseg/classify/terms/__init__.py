"""The terms of the classifier. A new one needs a module here, and its place in `CELL_TERMS`."""

from tiledseg.classify.terms.base import CellTerm, Term
from tiledseg.classify.terms.context import Context
from tiledseg.classify.terms.detail import Detail
from tiledseg.classify.terms.network import NetworkTerm

CELL_TERMS: tuple[type[CellTerm], ...] = (Context, NetworkTerm)
TERMS: tuple[type[Term], ...] = (*CELL_TERMS, Detail)
