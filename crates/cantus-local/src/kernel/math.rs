//! Element-wise steps, written without calls or branches so that they vectorise.

use super::{BLOCK, Block, LANES, Lanes};

/// Adding this to a small float rounds it, and leaves the integer in the low bits.
const ROUNDER: f32 = 12_582_912.0;

/// Quantises `block` to 8-bit integers, and returns them with their scale.
#[inline(always)]
pub(super) fn quantize_i8(block: &Block) -> ([i8; BLOCK], f32) {
    // Magnitudes order as their bits do, and an integer maximum vectorises.
    let mut largest = 0;
    for value in block {
        largest = largest.max(value.abs().to_bits());
    }
    let largest = f32::from_bits(largest);
    let inverse = if largest > 1e-30 { 127.0 / largest } else { 0.0 };
    let mut bytes = [0; BLOCK];
    for (byte, value) in bytes.iter_mut().zip(block) {
        *byte = (value * inverse + ROUNDER).to_bits() as i8;
    }
    (bytes, largest / 127.0)
}

/// `e` to the power `x`, within 1 part in 100,000, and 0 below −80.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    let power = if x > 80.0 { 80.0 } else { x } * std::f32::consts::LOG2_E;
    let whole = power + ROUNDER;
    let rest = (power - (whole - ROUNDER)) * std::f32::consts::LN_2;
    let mut series = 1.0 / 720.0;
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series * rest + coefficient;
    }
    let scale = f32::from_bits(whole.to_bits().wrapping_add(127) << 23);
    if x < -80.0 { 0.0 } else { series * scale }
}

/// Turns `scores` into their unnormalised softmax, and returns the factor that normalises it.
#[inline(always)]
pub(crate) fn softmax(scores: &mut [Lanes]) -> f32 {
    let mut maxima = [f32::NEG_INFINITY; LANES];
    for lanes in &*scores {
        for (max, &score) in maxima.iter_mut().zip(lanes) {
            *max = if score > *max { score } else { *max };
        }
    }
    let max = maxima.into_iter().fold(f32::NEG_INFINITY, f32::max);
    for score in scores.as_flattened_mut() {
        *score = exp(*score - max);
    }
    let mut sums = [0.0; LANES];
    for lanes in &*scores {
        for (sum, weight) in sums.iter_mut().zip(lanes) {
            *sum += weight;
        }
    }
    sums.into_iter().sum::<f32>().recip()
}

/// SwiGLU: `silu(gate) * up`.
#[inline(always)]
pub(crate) fn swiglu(gate: &Block, up: &Block) -> Block {
    let mut gated = *up;
    for (gated, &gate) in gated.iter_mut().zip(gate) {
        *gated *= gate / (1.0 + exp(-gate));
    }
    gated
}

/// GeGLU: `gelu(gate) * up`, with GELU in its form with `tanh`.
#[inline(always)]
pub(crate) fn geglu(gate: &Block, up: &Block) -> Block {
    const SLOPE: f32 = std::f32::consts::FRAC_2_SQRT_PI * std::f32::consts::SQRT_2;
    let mut gated = *up;
    for (gated, &gate) in gated.iter_mut().zip(gate) {
        *gated *= gate / (1.0 + exp(-SLOPE * gate * (1.0 + 0.044_715 * gate * gate)));
    }
    gated
}

/// The factor that brings the root mean square of `blocks` to 1.
#[inline(always)]
pub(crate) fn rms_factor<'a>(blocks: impl Iterator<Item = &'a Block>, epsilon: f32) -> f32 {
    let (mut squares, mut count) = ([0.0; BLOCK], 0);
    for block in blocks {
        for (square, value) in squares.iter_mut().zip(block) {
            *square += value * value;
        }
        count += BLOCK;
    }
    (squares.into_iter().sum::<f32>() / count as f32 + epsilon).sqrt().recip()
}

/// `block * weights * factor`.
#[inline(always)]
pub(crate) fn scaled(block: &Block, weights: &Block, factor: f32) -> Block {
    let mut scaled = *block;
    for (value, weight) in scaled.iter_mut().zip(weights) {
        *value *= weight * factor;
    }
    scaled
}
