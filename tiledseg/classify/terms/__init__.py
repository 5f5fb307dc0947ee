"""The terms of the classifier. A new one needs a module here, and its place in `LEARNERS`."""

from tiledseg.classify.terms.base import Learner, Term
from tiledseg.classify.terms.context import Context
from tiledseg.classify.terms.densities import Densities
from tiledseg.classify.terms.detail import Detail
from tiledseg.classify.terms.network import NetworkTerm

LEARNERS: tuple[type[Learner], ...] = (Context, NetworkTerm, Detail)

STORED: dict[str, type[Term]] = {kind.name: kind for kind in LEARNERS}
STORED[Densities.name] = Densities
