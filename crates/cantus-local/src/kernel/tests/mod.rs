//! `cargo xtask arm` also runs these under emulation. It sets `kernels_alone`, and has no candle.

#![allow(unexpected_cfgs, reason = "only xtask/arm knows of `kernels_alone`")]

#[cfg(not(kernels_alone))]
mod gguf;

use fastrand::Rng;
use half::f16;

use super::*;

const COLUMNS: usize = 512;
const FORMATS: [QuantFormat; 3] = [QuantFormat::Q4, QuantFormat::Q6, QuantFormat::Q8];

/// A tile whose first rows hold the extreme quants, where a 16-bit sum would overflow.
fn tile(format: QuantFormat, rng: &mut Rng) -> Vec<u8> {
    let (size, columns, scales) = match format {
        QuantFormat::Q4 => (144, 256, 0..4),
        QuantFormat::Q6 => (210, 256, 208..210),
        QuantFormat::Q8 => (34, 32, 0..2),
    };
    let mut tile = vec![0; format.tile_size(COLUMNS).unwrap()];
    for row in 0..BLOCK {
        let mut blocks = vec![0; COLUMNS / columns * size];
        for block in blocks.chunks_mut(size) {
            rng.fill(block);
            if let Some(&extreme) = [0x00, 0x7f, 0x80, 0xff].get(row) {
                match format {
                    QuantFormat::Q4 => block[16..].fill(extreme),
                    QuantFormat::Q6 => block[..192].fill(extreme),
                    QuantFormat::Q8 => block.fill(extreme),
                }
            }
            for scale in block[scales.clone()].chunks_mut(2) {
                scale.copy_from_slice(&f16::from_f32(rng.f32() / 100.0).to_le_bytes());
            }
        }
        format.pack_row(&blocks, row, &mut tile);
    }
    tile
}

/// A full batch, with extremes and zeros after its first few tokens.
fn tokens(rng: &mut Rng) -> Vec<Vec<f32>> {
    let mut random = || (0..COLUMNS).map(|_| rng.f32() * 2.0 - 1.0).collect();
    let mut tokens: Vec<Vec<f32>> = (0..BATCH).map(|_| random()).collect();
    for (token, value) in tokens[3..].iter_mut().zip([-3.0, 3.0, 0.0]) {
        token.fill(value);
    }
    tokens
}

fn product(cpu: Cpu, matrix: Matrix<'_>, tokens: &[Vec<f32>]) -> Vec<Block> {
    let blocks = |at| tokens.iter().map(move |x| QuantizedBlock::new(&x.as_chunks().0[at]));
    let input: Vec<_> = (0..COLUMNS / BLOCK).flat_map(blocks).collect();
    // The product is added to what is there, which differs for each token and row.
    let mut output: Vec<Block> = tokens.iter().map(|x| x.as_chunks().0[0]).collect();
    matrix.add_tile_product(cpu, 0, &input, &mut output);
    output
}

#[test]
fn each_kernel_agrees_with_the_portable_one() {
    let mut rng = Rng::with_seed(1);
    for format in FORMATS {
        let (tile, tokens) = (tile(format, &mut rng), tokens(&mut rng));
        let matrix = Matrix::new(format, COLUMNS, &tile);
        let expected = product(Cpu::Portable(portable::Portable), matrix, &tokens);
        for cpu in Cpu::available() {
            for (found, expected) in product(cpu, matrix, &tokens).iter().zip(&expected) {
                let margin = expected.iter().fold(0.0, |most, y| y.abs().max(most)) * 1e-5;
                let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= margin);
                assert!(close, "{cpu:?} {format:?}\n{found:?}\n{expected:?}");
            }
        }
    }
}

#[test]
fn a_token_gets_the_same_bits_in_any_batch() {
    let mut rng = Rng::with_seed(2);
    let bits = |sums: Vec<Block>| -> Vec<u32> { bytemuck::cast_slice(&sums).to_vec() };
    for format in FORMATS {
        let (tile, tokens) = (tile(format, &mut rng), tokens(&mut rng));
        let matrix = Matrix::new(format, COLUMNS, &tile);
        for cpu in Cpu::available() {
            let in_batches_of = |size| {
                bits(tokens.chunks(size).flat_map(|batch| product(cpu, matrix, batch)).collect())
            };
            let alone = in_batches_of(1);
            for size in [2, 3, 17, 25, 49, BATCH] {
                assert!(in_batches_of(size) == alone, "{cpu:?} {format:?} in batches of {size}");
            }
        }
    }
}

#[test]
fn each_kernel_widens_every_half() {
    let halves: Vec<u16> = (0..=u16::MAX).filter(|&bits| !f16::from_bits(bits).is_nan()).collect();
    for cpu in Cpu::available() {
        for halves in halves.as_chunks().0 {
            let found = with_isa!(cpu, |isa| isa.widen(halves)).map(f32::to_bits);
            let expected = halves.map(|bits| f16::from_bits(bits).to_f32_const().to_bits());
            assert_eq!(found, expected, "{cpu:?}");
        }
    }
}

#[test]
fn each_kernel_multiplies_and_adds_lane_by_lane() {
    let ramp = |step: f32| -> Lanes { std::array::from_fn(|lane| (lane + 1) as f32 * step) };
    for cpu in Cpu::available() {
        let found = with_isa!(cpu, |isa| isa.mul_add(3.0, ramp(2.0), ramp(-0.5)));
        assert_eq!(found, ramp(5.5), "{cpu:?}");
    }
}

#[test]
fn exp_is_close_over_its_range() {
    for x in (-790..790).map(|tenths| tenths as f32 / 10.0) {
        assert!((math::exp(x) / x.exp() - 1.0).abs() < 1e-5, "{x}");
    }
    assert_eq!(math::exp(f32::NEG_INFINITY), 0.0);
    assert!(math::exp(1e9).is_finite());
}
