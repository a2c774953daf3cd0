"""What must hold for an optimizer. A relation owns its cases, its comparison, its words and its reproducer's lines."""

from ..cases import Relation
from . import accuracy, consistency, contracts, effects, huge, options, simulator, small_updates

#: Each may build on the cases of those before it.
RELATIONS: tuple[Relation, ...] = (
    accuracy.Accuracy(),
    options.Options(),
    effects.Effects(),
    small_updates.SmallUpdates(),
    simulator.SimulatedSteps(),
    consistency.Consistency(),
    contracts.IdleWeights(),
    contracts.IdleState(),
    contracts.GradientsUnchanged(),
    huge.Huge(),
)
