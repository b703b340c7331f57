//! The relaxation of one knapsack, in which items may be split.
//!
//! This is a bounded simplex over a few rows. It runs for every bin in every round, where building
//! a model for the solver would cost far more than solving it. Its answer only steers the search,
//! so a poor one costs tightness and never soundness.

const EPSILON: f64 = 1e-9;

pub struct Column {
    pub value: f64,
    /// The share of each dimension that one copy takes.
    pub shares: Vec<f64>,
    pub most: f64,
}

struct Tableau {
    /// One row for each dimension and then the objective. The last entry of a row is its right-hand side.
    rows: Vec<Vec<f64>>,
    uppers: Vec<f64>,
    basis: Vec<usize>,
    /// Variables that are measured down from their upper bounds.
    flipped: Vec<bool>,
    /// Copies of each item for one unit of its variable.
    scales: Vec<f64>,
}

pub struct Fractional {
    pub copies: Vec<f64>,
    /// The dimensions' relative worth. As weights, they give the tightest bound.
    pub duals: Vec<f64>,
}

pub fn solve(columns: &[Column], dimensions: usize) -> Fractional {
    let mut tableau = Tableau::new(columns, dimensions);
    for _ in 0..4 * tableau.uppers.len() {
        let gains = tableau.rows[dimensions][..tableau.uppers.len()].iter().enumerate();
        match gains.max_by(|a, b| a.1.total_cmp(b.1)).filter(|(_, gain)| **gain > EPSILON) {
            Some((entering, _)) => tableau.raise(entering),
            None => break,
        }
    }
    let slacks = &tableau.rows[dimensions][columns.len()..][..dimensions];
    let copies = |column: usize| {
        let level = tableau
            .basis
            .iter()
            .position(|basic| *basic == column)
            .map_or(0.0, |row| tableau.rows[row][tableau.uppers.len()]);
        tableau.scales[column] * if tableau.flipped[column] { tableau.uppers[column] - level } else { level }
    };
    Fractional {
        copies: (0..columns.len()).map(copies).collect(),
        duals: slacks.iter().map(|gain| if gain.is_finite() { (-gain).max(0.0) } else { 0.0 }).collect(),
    }
}

impl Tableau {
    /// Columns are scaled so that one unit would fill the bin, and values so that they are near 1.
    fn new(columns: &[Column], dimensions: usize) -> Self {
        let scales: Vec<f64> =
            columns.iter().map(|column| 1.0 / column.shares.iter().copied().fold(EPSILON, f64::max)).collect();
        let largest = columns.iter().zip(&scales).map(|(column, scale)| column.value * scale).fold(EPSILON, f64::max);
        let row = |dimension: usize| {
            let is_objective = dimension == dimensions;
            let entry = |(column, scale): (&Column, &f64)| {
                scale * if is_objective { column.value / largest } else { column.shares[dimension] }
            };
            let slacks = (0..dimensions).map(|slack| f64::from(slack == dimension));
            columns.iter().zip(&scales).map(entry).chain(slacks).chain([f64::from(!is_objective)]).collect()
        };
        let uppers = columns.iter().zip(&scales).map(|(column, scale)| column.most / scale);
        Self {
            rows: (0..=dimensions).map(row).collect(),
            uppers: uppers.chain(std::iter::repeat_n(f64::INFINITY, dimensions)).collect(),
            basis: (columns.len()..columns.len() + dimensions).collect(),
            flipped: vec![false; columns.len() + dimensions],
            scales,
        }
    }

    /// Raises a variable until it, or one in the basis, reaches a bound.
    fn raise(&mut self, entering: usize) {
        let side = self.uppers.len();
        let limits =
            self.basis.iter().zip(&self.rows).enumerate().filter(|(_, (_, row))| row[entering].abs() > EPSILON);
        let steps = limits.map(|(index, (basic, row))| {
            (index, (if row[entering] > 0.0 { row[side] } else { row[side] - self.uppers[*basic] }) / row[entering])
        });
        let Some((row, _)) = steps.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, step)| *step < self.uppers[entering])
        else {
            return self.flip(entering);
        };
        let (leaving, reaches_upper) = (self.basis[row], self.rows[row][entering] < 0.0);
        let pivot: Vec<f64> = self.rows[row].iter().map(|entry| entry / self.rows[row][entering]).collect();
        for other in &mut self.rows {
            let factor = other[entering];
            other.iter_mut().zip(&pivot).for_each(|(entry, pivot)| *entry -= factor * pivot);
        }
        (self.rows[row], self.basis[row]) = (pivot, entering);
        if reaches_upper {
            self.flip(leaving);
        }
    }

    /// Puts a variable at its upper bound, by measuring it down from there.
    fn flip(&mut self, column: usize) {
        let (side, upper) = (self.uppers.len(), self.uppers[column]);
        self.flipped[column] ^= true;
        for row in &mut self.rows {
            row[side] -= row[column] * upper;
            row[column] = -row[column];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_binding_dimensions_have_weight() {
        let column = |value: f64, shares: [f64; 3], most: f64| Column { value, shares: shares.into(), most };
        // The third column is taken in full. The other two then fill the first two dimensions.
        let columns =
            [column(4.0, [0.2, 0.1, 0.01], 9.0), column(5.0, [0.1, 0.2, 0.01], 9.0), column(9.0, [0.1, 0.1, 0.1], 1.0)];
        let Fractional { copies, duals } = solve(&columns, 3);
        assert!(
            copies.iter().zip([3.0, 3.0, 1.0]).all(|(found, expected)| (found - expected).abs() < 1e-9),
            "{copies:?}"
        );
        assert!((duals[1] / duals[0] - 2.0).abs() < 1e-9 && duals[2] == 0.0, "{duals:?}");
    }
}
