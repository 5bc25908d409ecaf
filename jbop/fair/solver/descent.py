"""Solve a batch of problems by alternating a pass over the rows with a solve of their quadratic models."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from jbop._numerics import safe_divide
from jbop._records import record
from jbop.fair._malfare import Malfare
from jbop.fair.solver._interior_point import ConvexProgram, Goal, Iterate
from jbop.fair.solver.certificate import Bracket, Certificate, Maximisation, certificate_at
from jbop.fair.solver.risks import Expansion, TrainingRisks, rounding

# The relative gaps to reach, as powers of the float epsilon: 1e-5 and 8e-5 in float32.
_FIT_DIGITS, _SUPREMUM_DIGITS = 0.72, 0.59
# Steps that may get nowhere, and steps before the Hessians are taken from all rows.
_PATIENCE, _QUICK_STEPS = 5, 5
# The gap at which to leave a supremum's first model, which is built far from its solution.
_ROUGHNESS = 1e-3


@record
class DescentState:
    """One problem's state.

    Attributes:
        certificate: The best bracket so far with its prices; the total price and the malfare of the last step.
        base: The point that the next model is built at. For a minimisation, it attains the lower end.
        iterate: Where the last model's solve ended.
        retreat: How far the next solve starts from there, from 0 to 1 for afresh.
        length: The share of the next proposed step to take.
        stalls: Steps in a row that got nowhere.
        open: Whether to go on.
    """

    certificate: Certificate
    base: Expansion
    iterate: Iterate
    retreat: jax.Array
    length: jax.Array
    stalls: jax.Array
    open: jax.Array


def descend(
    sample: TrainingRisks, malfare: Malfare, problems: Maximisation, start: Expansion, max_steps: jax.Array
) -> tuple[DescentState, jax.Array]:
    """Each problem's final state, and the number of passes over the rows, from a start that all share."""
    sample, malfare, problems = refusing_derivatives((sample, malfare, problems))
    ball, eps = sample.hypotheses.constraint, float(jnp.finfo(start.risks.dtype).eps)

    def program_of(problem: Maximisation, bracket: Bracket, model: Expansion) -> ConvexProgram:
        direction = safe_divide(problem.direction * ball._radius(model.params), bracket.scale)
        unit = jnp.where(problem.minimises, bracket.scale, problem.unit)
        return ConvexProgram(ball, malfare, Goal(direction, problem.shift, problem.threshold, unit), model)

    def begin(problem: Maximisation) -> DescentState:
        certificate = certificate_at(ball, malfare, problem, start, jnp.zeros_like(start.risks))
        # Often the set provably holds the maximiser over the whole ball, and nothing is left to solve.
        corner = jax.grad(ball._support)(problem.direction)
        worst = malfare._value(jnp.maximum(sample.risk_ceilings(start, corner) + problem.shift, 0))
        attained = jnp.where(
            worst < problem.threshold, certificate.bracket.ceiling, certificate.bracket.attained
        )
        certificate = replace(certificate, bracket=replace(certificate.bracket, attained=attained))
        shapes = jax.eval_shape(program_of(problem, certificate.bracket, start).cold_start)
        blank, one = jax.tree.map(jnp.zeros_like, shapes), jnp.ones_like(certificate.malfare)
        return DescentState(certificate, start, blank, one, one, jnp.int32(0), certificate.bracket.gap > 0)

    def propose(
        problem: Maximisation, now: DescentState, steps: jax.Array
    ) -> tuple[Iterate, jax.Array, jax.Array]:
        program = program_of(problem, now.certificate.bracket, now.base)
        blend = jax.tree.map(
            lambda warm, cold: warm + now.retreat * (cold - warm), now.iterate, program.cold_start()
        )
        iterate, prices = program.solve(
            blend, now.open, jnp.where((steps == 0) & ~problem.minimises, _ROUGHNESS, 0)
        )
        params = now.base.params + now.length * (program.radius * iterate.point - now.base.params)
        params /= jnp.maximum(1, ball._norm(params) / program.radius * (1 + rounding(params) / 2))
        return iterate, params, jnp.where(malfare._counted(prices), jnp.maximum(prices, 0), 0)

    def review(
        problem: Maximisation, now: DescentState, iterate: Iterate, trial: Expansion, prices: jax.Array
    ) -> DescentState:
        found = certificate_at(ball, malfare, problem, trial, prices)
        old, new = now.certificate.bracket, found.bracket

        # Far from the origin the logistic loss is nearly flat, and its model overshoots: search the line.
        price = jnp.maximum(found.total_price, now.certificate.total_price / 2)
        excess = jnp.maximum(found.malfare, problem.threshold) - jnp.maximum(
            now.certificate.malfare, problem.threshold
        )
        gain = jnp.sum(problem.direction * (trial.params - now.base.params)) - 2 * price * excess
        accepted = now.open & (gain > -new.allowance)
        base, value, scale = choose(
            accepted, (trial, found.malfare, new.scale), (now.base, now.certificate.malfare, old.scale)
        )

        attained = jnp.where(
            jnp.where(problem.minimises, accepted, new.attained > old.attained), new.attained, old.attained
        )
        ceiling, allowance, prices = choose(
            now.open & (new.certified < old.certified),
            (new.ceiling, new.allowance, found.prices),
            (old.ceiling, old.allowance, now.certificate.prices),
        )
        bracket = Bracket(attained, ceiling, allowance, scale)
        advanced = (bracket.gap < 0.9 * old.gap) | (gain > 0.01 * old.gap + new.allowance)
        stalls = jnp.where(advanced, 0, now.stalls + 1)
        wanted = jnp.where(problem.minimises, eps**_FIT_DIGITS, eps**_SUPREMUM_DIGITS) * scale
        enough = jnp.where(
            problem.minimises, wanted + allowance / 16, jnp.maximum(wanted - allowance, allowance / 2)
        )
        return DescentState(
            certificate=Certificate(bracket, prices, price, value),
            base=base,
            iterate=iterate,
            # A warm start jams unless it backs away from the boundary by as much as the model may have moved.
            retreat=jnp.fmin(jnp.maximum(safe_divide(new.gap, scale), 1e-3), 1),
            length=jnp.where(accepted, jnp.minimum(3 * now.length, 1), now.length / 3),
            stalls=stalls,
            open=now.open
            & (bracket.gap > enough)
            & (stalls < jnp.where(bracket.gap < 4 * enough, 1, _PATIENCE)),
        )

    def advance(state: tuple[DescentState, jax.Array]) -> tuple[DescentState, jax.Array]:
        now, steps = state
        hessians = jax.lax.cond(
            steps == 0,
            lambda: now.base.hessians,
            lambda: sample.hessians(now.base.params, steps >= _QUICK_STEPS),
        )
        now = replace(now, base=replace(now.base, hessians=hessians))
        iterates, params, prices = jax.vmap(propose, (0, 0, None))(problems, now, steps)
        new = jax.vmap(review)(problems, now, iterates, sample.move(now.base, params), prices)
        return new, steps + 1

    return jax.lax.while_loop(
        lambda state: state[0].open.any() & (state[1] < max_steps),
        advance,
        (jax.vmap(begin)(problems), jnp.int32(0)),
    )


def choose(condition: jax.Array, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


@jax.custom_jvp
def refusing_derivatives(inputs: Any) -> Any:
    """Forward mode would otherwise differentiate the iterations, and give a plausible wrong answer."""
    return inputs


@refusing_derivatives.defjvp
def _refuse(primals: Any, tangents: Any) -> Any:
    raise TypeError(
        "a fit and its bounds are not differentiable; "
        "use malfare_objective, anchored_risk_bound or approximate_bounds"
    )
