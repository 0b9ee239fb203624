//! The steps between matrix products, written without branches or calls so that they vectorise.

use crate::simd;

/// Layer normalisation.
pub(super) struct Norm {
    pub(super) scale: Vec<f32>,
    pub(super) shift: Vec<f32>,
    pub(super) epsilon: f32,
}

impl Norm {
    /// Adds `residual` to `rows`, and normalises each.
    pub(super) fn add_and_apply(&self, rows: &mut [f32], residual: &[f32]) {
        let width = self.scale.len();
        simd::run(
            #[inline(always)]
            || {
                for (row, residual) in rows.chunks_mut(width).zip(residual.chunks(width)) {
                    row.iter_mut().zip(residual).for_each(|(x, residual)| *x += residual);
                    let mean = reduce(row, 0.0, |x| x, |a, b| a + b) / width as f32;
                    let squares = reduce(row, 0.0, |x| (x - mean) * (x - mean), |a, b| a + b);
                    let factor = (squares / width as f32 + self.epsilon).sqrt().recip();
                    for (x, (scale, shift)) in
                        row.iter_mut().zip(self.scale.iter().zip(&self.shift))
                    {
                        *x = (*x - mean) * factor * scale + shift;
                    }
                }
            },
        );
    }
}

pub(super) fn softmax(rows: &mut [f32], width: usize) {
    simd::run(
        #[inline(always)]
        || {
            for row in rows.chunks_mut(width) {
                let largest = reduce(row, f32::MIN, |x| x, |a, b| if a > b { a } else { b });
                row.iter_mut().for_each(|x| *x -= largest);
            }
            // One loop over all rows, since a short row would mostly run in the scalar remainder.
            for x in &mut *rows {
                *x = exp(*x);
            }
            for row in rows.chunks_mut(width) {
                let factor = reduce(row, 0.0, |x| x, |a, b| a + b).recip();
                row.iter_mut().for_each(|x| *x *= factor);
            }
        },
    );
}

/// The exact GELU, with erf to 1.5e-7 by formula 7.1.26 of Abramowitz and Stegun.
pub(super) fn gelu(values: &mut [f32]) {
    simd::run(
        #[inline(always)]
        || {
            for x in &mut *values {
                let z = x.abs() * std::f32::consts::FRAC_1_SQRT_2;
                let t = 1.0 / (1.0 + 0.327_591_1 * z);
                let series = [1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6];
                let erf = 1.0 - t * polynomial(t, series) * exp(-z * z);
                *x = 0.5 * (*x + x.abs() * erf);
            }
        },
    );
}

/// `e^x` for `x ≤ 0`, to six digits: a power of two made from its bits, times a short series.
#[inline(always)]
fn exp(x: f32) -> f32 {
    /// Adding this rounds a small float to an integer, which is left in the low bits.
    const ROUND: f32 = (3 << 22) as f32;
    // Lower results would make denormal products later, which are slow.
    let x = if x < -50.0 { -50.0 } else { x };
    let rounded = x * std::f32::consts::LOG2_E + ROUND;
    let rest = x - (rounded - ROUND) * std::f32::consts::LN_2;
    let power = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    power * polynomial(rest, [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0])
}

/// The highest power's coefficient comes first.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    coefficients[1..].iter().fold(coefficients[0], |sum, coefficient| sum * x + coefficient)
}

/// Folds in sixteen lanes, since the compiler may not reorder floating-point sums by itself.
#[inline(always)]
fn reduce(
    row: &[f32],
    start: f32,
    map: impl Fn(f32) -> f32,
    join: impl Fn(f32, f32) -> f32,
) -> f32 {
    let (blocks, rest) = row.as_chunks::<16>();
    let mut lanes = [start; 16];
    for block in blocks {
        for lane in 0..16 {
            lanes[lane] = join(lanes[lane], map(block[lane]));
        }
    }
    lanes.into_iter().chain(rest.iter().map(|&x| map(x))).fold(start, join)
}
