//! The linear programmes. This is the only file that calls the solver.

use std::time::Instant;

use good_lp::solvers::{DualValues, SolutionStatus, SolutionWithDual, WithTimeLimit};
use good_lp::{Expression, ProblemVariables, Solution, SolverModel, Variable, default_solver, variable};

use crate::problem::{Partial, Pattern, Problem};

/// The cheapest fractional mix of patterns that covers the demand.
pub struct Relaxation {
    pub cost: f64,
    /// How many nodes of each pattern.
    pub amounts: Vec<f64>,
    /// What one more of each item would cost.
    pub values: Vec<f64>,
    /// What one more unit of each limit would save.
    pub limit_prices: Vec<f64>,
}

/// Minimises the cost of non-negative amounts, subject to rows that each need a least sum.
struct Programme {
    costs: Vec<f64>,
    rows: Vec<(Vec<(usize, f64)>, f64)>,
}

impl Programme {
    /// The amounts, and each row's dual. `None` if the solver fails or the deadline passes.
    fn solve(&self, deadline: Instant) -> Option<(Vec<f64>, Vec<f64>)> {
        let time_left = deadline.checked_duration_since(Instant::now())?;
        // The solver's tolerances suit numbers near 1.
        let scale = self.costs.iter().sum::<f64>() / self.costs.len() as f64;
        let mut variables = ProblemVariables::new();
        let amounts: Vec<Variable> = variables.add_vector(variable().min(0), self.costs.len());
        let sum = |terms: &mut dyn Iterator<Item = (usize, f64)>| {
            let mut sum = Expression::with_capacity(terms.size_hint().0);
            terms.for_each(|(index, factor)| sum.add_mul(factor, amounts[index]));
            sum
        };
        let objective = sum(&mut self.costs.iter().map(|cost| cost / scale).enumerate());
        let mut model = variables.minimise(objective).using(default_solver).with_time_limit(time_left.as_secs_f64());
        let rows: Vec<_> = self
            .rows
            .iter()
            .map(|(terms, least)| model.add_constraint(sum(&mut terms.iter().copied()).geq(*least)))
            .collect();
        let mut solution =
            model.solve().ok().filter(|solution| matches!(solution.status(), SolutionStatus::Optimal))?;
        let amounts = amounts.iter().map(|amount| solution.value(*amount).max(0.0)).collect();
        let duals = solution.compute_dual();
        let duals: Vec<f64> = rows.into_iter().map(|row| duals.dual(row) * scale).collect();
        duals
            .iter()
            .all(|dual| dual.is_finite())
            .then(|| (amounts, duals.into_iter().map(|dual| dual.max(0.0)).collect()))
    }
}

pub fn relax(problem: &Problem, partial: &Partial, patterns: &[Pattern], deadline: Instant) -> Option<Relaxation> {
    let mut covers = vec![Vec::new(); problem.items.len()];
    for (column, pattern) in patterns.iter().enumerate() {
        pattern.items.iter().for_each(|(item, count)| covers[*item].push((column, f64::from(*count))));
    }
    let wanted: Vec<usize> = (0..covers.len()).filter(|item| partial.remaining[*item] > 0).collect();
    let mut rows: Vec<_> =
        wanted.iter().map(|item| (std::mem::take(&mut covers[*item]), f64::from(partial.remaining[*item]))).collect();
    let scales: Vec<f64> = partial.limits.iter().map(|left| (*left).max(1) as f64).collect();
    for (limit, scale) in scales.iter().enumerate() {
        let uses = patterns.iter().map(|pattern| -problem.bins[pattern.bin].uses[limit] as f64 / scale);
        rows.push((uses.enumerate().collect(), -partial.limits[limit].max(0) as f64 / scale));
    }
    let programme =
        Programme { costs: patterns.iter().map(|pattern| problem.bins[pattern.bin].cost as f64).collect(), rows };
    let (amounts, duals) = programme.solve(deadline)?;
    let mut values = vec![0.0; problem.items.len()];
    wanted.iter().zip(&duals).for_each(|(item, dual)| values[*item] = *dual);
    Some(Relaxation {
        cost: amounts.iter().zip(&programme.costs).map(|(amount, cost)| amount * cost).sum(),
        amounts,
        values,
        limit_prices: duals[wanted.len()..].iter().zip(scales).map(|(dual, scale)| dual / scale).collect(),
    })
}

/// Each dimension's unit price in the cheapest way to buy the total volume, as if items were liquid. This is
/// quick however many kinds of item there are, and close to the truth when they are small. Beside them is
/// what one more unit of each limit would save.
pub fn unit_prices(problem: &Problem, deadline: Instant) -> Option<(Vec<f64>, Vec<f64>)> {
    let volume = problem.volume(&problem.counts());
    let largest =
        |dimension: usize| problem.bins.iter().map(|bin| bin.room[dimension]).max().unwrap_or(0).max(1) as f64;
    let scales: Vec<f64> =
        (0..volume.len()).map(largest).chain(problem.limits.iter().map(|left| (*left).max(1) as f64)).collect();
    let row = |dimension: usize| {
        let supplied = problem.bins.iter().map(|bin| bin.room[dimension] as f64 / scales[dimension]);
        (supplied.enumerate().collect(), volume[dimension] as f64 / scales[dimension])
    };
    let limit_row = |(limit, scale): (usize, &f64)| {
        let uses = problem.bins.iter().map(|bin| -bin.uses[limit] as f64 / scale);
        (uses.enumerate().collect(), -problem.limits[limit].max(0) as f64 / scale)
    };
    let programme = Programme {
        costs: problem.bins.iter().map(|bin| bin.cost as f64).collect(),
        rows: (0..volume.len()).map(row).chain(scales[volume.len()..].iter().enumerate().map(limit_row)).collect(),
    };
    let (_, duals) = programme.solve(deadline)?;
    let mut prices: Vec<f64> = duals.iter().zip(&scales).map(|(dual, scale)| dual / scale).collect();
    let of_limits = prices.split_off(volume.len());
    Some((prices, of_limits))
}
