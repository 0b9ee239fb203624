use bytemuck::Zeroable;
use candle_core::{
    Device, Tensor,
    quantized::{GgmlDType, QTensor},
};

use super::*;

#[test]
fn each_kernel_multiplies_by_the_values_that_gguf_holds() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut random = |count| (0..count).map(|_| rng.f32() * 2.0 - 1.0).collect::<Vec<_>>();
    let formats = [
        (QuantFormat::Q4, GgmlDType::Q4K),
        (QuantFormat::Q6, GgmlDType::Q6K),
        (QuantFormat::Q8, GgmlDType::Q8_0),
    ];
    for (format, stored) in formats {
        let weights = Tensor::from_vec(random(BLOCK * COLUMNS), (BLOCK, COLUMNS), &Device::Cpu);
        let weights = QTensor::quantize(&weights.unwrap(), stored).unwrap();
        let rows = weights.dequantize(&Device::Cpu).unwrap().to_vec2::<f32>().unwrap();
        let blocks = weights.data().unwrap();
        let mut tile = vec![0; format.tile_size(COLUMNS).unwrap()];
        for (row, blocks) in blocks.chunks(blocks.len() / BLOCK).enumerate() {
            format.pack_row(blocks, row, &mut tile);
        }
        let matrix = Matrix::new(format, COLUMNS, &tile);
        for (row, expected) in rows.iter().enumerate() {
            let found = matrix.row(row).into_flattened();
            assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{format:?}");
        }

        // The last token is all extremes, where a 16-bit sum would saturate.
        let tokens = [random(COLUMNS), vec![0.0; COLUMNS], vec![-3.0; COLUMNS]];
        let mut input = vec![QuantizedBlock::zeroed(); COLUMNS / BLOCK * tokens.len()];
        for (index, x) in input.iter_mut().enumerate() {
            *x = QuantizedBlock::new(
                &tokens[index % tokens.len()].as_chunks().0[index / tokens.len()],
            );
        }
        for cpu in Cpu::available() {
            let mut output = [[1.0; BLOCK]; 3];
            matrix.add_tile_product(cpu, 0, &input, &mut output);
            for (token, output) in output.iter().enumerate() {
                let blocks = input.iter().skip(token).step_by(tokens.len());
                let x = blocks.flat_map(|x| x.quants.map(|quant| f32::from(quant) * x.scale));
                assert!(x.clone().zip(&tokens[token]).all(|(a, b)| (a - b).abs() < 0.004));
                for (found, row) in output.iter().zip(&rows) {
                    let expected = 1.0 + x.clone().zip(row).map(|(x, w)| x * w).sum::<f32>();
                    assert!((found - expected).abs() < 1e-3, "{cpu:?} {format:?} token {token}");
                }
            }
        }
    }
}
