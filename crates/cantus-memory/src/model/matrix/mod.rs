//! Matrix products, which are nine tenths of a forward pass.
//!
//! A general routine packs its right-hand side on every call. Weights never change, so they are
//! packed once, and the product is only its inner loop.

#[cfg(target_arch = "aarch64")]
mod neon;

use crate::simd::{self, Kernel};

/// How many outputs one panel has.
const PANEL: usize = 64;
/// How many rows go through a panel together. Their sums fill the registers.
const ROWS: usize = 6;

/// One input's weights for the outputs of a panel, aligned to a cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Strip([f32; PANEL]);

/// A linear map with a bias.
pub(super) struct Matrix {
    /// For each panel, the bias and then a strip for each input.
    strips: Vec<Strip>,
    inputs: usize,
    outputs: usize,
}

impl Matrix {
    /// The map whose weights are `weight(output, input)`, with zeros where `bias` ends.
    pub(super) fn new(
        (outputs, inputs): (usize, usize),
        bias: &[f32],
        weight: impl Fn(usize, usize) -> f32,
    ) -> Self {
        let mut strips = vec![Strip([0.0; PANEL]); outputs.div_ceil(PANEL) * (1 + inputs)];
        for (first, panel) in (0..).step_by(PANEL).zip(strips.chunks_exact_mut(1 + inputs)) {
            panel[0].0.iter_mut().zip(bias.iter().skip(first)).for_each(|(to, from)| *to = *from);
            for (input, strip) in panel[1..].iter_mut().enumerate() {
                for (output, to) in (first..outputs).zip(&mut strip.0) {
                    *to = weight(output, input);
                }
            }
        }
        Self { strips, inputs, outputs }
    }

    /// Maps each of the rows that are side by side in `input`.
    pub(super) fn apply(&self, input: &[f32], output: &mut Vec<f32>) {
        output.resize(input.len() / self.inputs * self.outputs, 0.0);
        self.apply_spaced((input, self.inputs), (output, self.outputs));
    }

    /// Maps rows that start the given distances apart.
    pub(super) fn apply_spaced(&self, input: (&[f32], usize), output: (&mut [f32], usize)) {
        simd::run(Product { matrix: self, input, output });
    }
}

pub(super) struct Product<'a> {
    pub(super) matrix: &'a Matrix,
    pub(super) input: (&'a [f32], usize),
    pub(super) output: (&'a mut [f32], usize),
}

impl Kernel for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn run<const WIDTH: usize, const FMA: bool>(self) {
        #[expect(
            clippy::redundant_closure,
            reason = "a function is called through a shim, which may not be inlined"
        )]
        self.by_tiles(
            #[inline(always)]
            |rows, panel, part| tile::<WIDTH, FMA>(rows, panel, part),
        );
    }

    #[cfg(target_arch = "aarch64")]
    fn run_neon(self) {
        self.by_tiles(neon::tile);
    }
}

impl Product<'_> {
    #[inline(always)]
    fn by_tiles<const WIDTH: usize>(
        self,
        tile: impl Fn([&[f32]; ROWS], &[Strip], usize) -> [[f32; WIDTH]; ROWS],
    ) {
        let Self { matrix, input: (input, input_stride), output: (output, output_stride) } = self;
        let count = input.len().div_ceil(input_stride);
        for column in (0..matrix.outputs).step_by(WIDTH) {
            let panel = &matrix.strips[column / PANEL * (1 + matrix.inputs)..][..1 + matrix.inputs];
            let width = WIDTH.min(matrix.outputs - column);
            for first in (0..count).step_by(ROWS) {
                // A short block is padded by repeating the last row, and those sums are dropped.
                let rows = std::array::from_fn(|row| {
                    &input[(first + row).min(count - 1) * input_stride..]
                });
                let sums = tile(rows, panel, column % PANEL / WIDTH);
                for (row, sums) in (first..count).zip(&sums) {
                    output[row * output_stride + column..][..width].copy_from_slice(&sums[..width]);
                }
            }
        }
    }
}

/// Six rows times one `part` of a panel. The rows are spelled out, since the compiler keeps the
/// sums in registers only when no loop goes over them.
#[inline(always)]
fn tile<const WIDTH: usize, const FMA: bool>(
    [a, b, c, d, e, f]: [&[f32]; ROWS],
    panel: &[Strip],
    part: usize,
) -> [[f32; WIDTH]; ROWS] {
    let (bias, strips) = (&panel[0], &panel[1..]);
    let n = strips.len();
    let (a, b, c, d, e, f) = (&a[..n], &b[..n], &c[..n], &d[..n], &e[..n], &f[..n]);
    let [mut sum_a, mut sum_b, mut sum_c, mut sum_d, mut sum_e, mut sum_f] =
        [bias.0.as_chunks().0[part]; ROWS];
    for input in 0..n {
        let weights = &strips[input].0.as_chunks().0[part];
        add_scaled::<WIDTH, FMA>(&mut sum_a, a[input], weights);
        add_scaled::<WIDTH, FMA>(&mut sum_b, b[input], weights);
        add_scaled::<WIDTH, FMA>(&mut sum_c, c[input], weights);
        add_scaled::<WIDTH, FMA>(&mut sum_d, d[input], weights);
        add_scaled::<WIDTH, FMA>(&mut sum_e, e[input], weights);
        add_scaled::<WIDTH, FMA>(&mut sum_f, f[input], weights);
    }
    [sum_a, sum_b, sum_c, sum_d, sum_e, sum_f]
}

#[inline(always)]
fn add_scaled<const WIDTH: usize, const FMA: bool>(
    sums: &mut [f32; WIDTH],
    x: f32,
    weights: &[f32; WIDTH],
) {
    for i in 0..WIDTH {
        sums[i] = if FMA { x.mul_add(weights[i], sums[i]) } else { x * weights[i] + sums[i] };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_gives_the_plain_product() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let [rows, inputs, outputs] = [20, 70, 150].map(|most| random.usize(1..most));
            // Small whole numbers, so that every order of summing is exact.
            let mut numbers = |n| (0..n).map(|_| random.i8(-9..9).into()).collect::<Vec<f32>>();
            let (x, w, bias) =
                (numbers(rows * inputs), numbers(outputs * inputs), numbers(outputs));
            let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
            let map = |x| w.chunks(inputs).zip(&bias).map(move |(w, bias)| dot(x, w) + bias);
            let expected: Vec<f32> = x.chunks(inputs).flat_map(map).collect();

            let matrix = Matrix::new((outputs, inputs), &bias, |o, i| w[o * inputs + i]);
            let widths: [fn(Product<'_>); 4] = [
                |product| product.run::<8, false>(),
                |product| product.run::<16, true>(),
                |product| product.run::<64, true>(),
                |product| simd::run(product),
            ];
            for run in widths {
                let mut y = vec![0.0; rows * outputs];
                run(Product { matrix: &matrix, input: (&x, inputs), output: (&mut y, outputs) });
                assert_eq!(y, expected);
            }
        }
    }
}
