/// The normal distribution's 97.5th percentile.
const Z: f64 = 1.959_964;

pub(super) fn wilson_interval(passes: f64, cases: usize) -> [f64; 2] {
    let (cases, z_squared) = (cases as f64, Z * Z);
    if cases == 0.0 {
        return [0.0, 1.0];
    }
    let spread = Z * (passes * (cases - passes) / cases + z_squared / 4.0).sqrt();
    [-spread, spread]
        .map(|side| ((passes + z_squared / 2.0 + side) / (cases + z_squared)).clamp(0.0, 1.0))
}

/// The chance that a fair coin splits as unevenly. In logarithms, since 2 to the thousands overflows.
pub(super) fn sign_test(heads: usize, tails: usize) -> f64 {
    let tosses = (heads + tails) as f64;
    let (mut log_chance, mut one_side) = (-tosses * 2f64.ln(), 0.0);
    for count in (0..=heads.min(tails)).map(|count| count as f64) {
        one_side += log_chance.exp();
        log_chance += ((tosses - count) / (count + 1.0)).ln();
    }
    (2.0 * one_side).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The right values are SciPy's, from `binomtest`.
    #[test]
    fn the_figures_are_the_textbook_ones() {
        let shown = |interval: [f64; 2]| format!("{interval:.4?}");
        assert_eq!(shown(wilson_interval(18.0, 20)), "[0.6990, 0.9721]");
        assert_eq!(shown(wilson_interval(0.0, 5)), "[0.0000, 0.4345]");
        let chances = [(0, 0), (0, 4), (6, 0), (2, 10), (1_000, 1_100)]
            .map(|(heads, tails)| sign_test(heads, tails));
        assert_eq!(format!("{chances:.5?}"), "[1.00000, 0.12500, 0.03125, 0.03857, 0.03072]");
    }
}
