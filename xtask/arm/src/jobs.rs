//! Small fixed jobs. Each prints its name and its kernel's, and runs between two marks.

use std::{hint::black_box, iter::repeat_with};

use fastrand::Rng;

use crate::{
    kernel::{self, BATCH, BLOCK, Cpu, Isa, LANES, QuantFormat, QuantizedBlock, with_isa},
    matrix::{self, Product},
    scan,
    simd::Kernel,
};

/// The emulator's log names the function of each instruction, so this shows in it.
#[inline(never)]
fn counting_mark() {
    black_box(());
}

fn count(job: &str, kernel: &str, mut work: impl FnMut()) {
    println!("{job}\t{kernel}");
    counting_mark();
    black_box(&mut work as &mut dyn FnMut())();
    counting_mark();
}

pub(crate) fn name(cpu: Cpu) -> String {
    format!("{cpu:?}").chars().take_while(|&c| c != '(').collect::<String>().to_lowercase()
}

/// One tile of 32 by 1,024 weights.
pub(crate) fn language_model() {
    const COLUMNS: usize = 1024;
    let mut rng = Rng::with_seed(1);
    let block = QuantizedBlock::new(&std::array::from_fn(|_| rng.f32() - 0.5));
    for format in [QuantFormat::Q4, QuantFormat::Q6, QuantFormat::Q8] {
        // No kernel branches on a value. As halves, these bytes are ordinary numbers.
        let tile = vec![0x21; format.tile_size(COLUMNS).expect("each format fits")];
        let matrix = kernel::Matrix::new(format, COLUMNS, &tile);
        for tokens in [1, BATCH] {
            let input = vec![block; COLUMNS / BLOCK * tokens];
            let mut output = vec![[0.0; BLOCK]; tokens];
            for cpu in Cpu::available() {
                count(&format!("{format:?}, batch of {tokens}"), &name(cpu), || {
                    matrix.add_tile_product(cpu, 0, &input, &mut output);
                });
            }
        }
    }
}

/// Attention's inner step: a weighted sum of 256 vectors of halves.
pub(crate) fn attention() {
    let (weights, vectors) = (vec![0.5; 256], vec![[0x2121; LANES]; 256]);
    for cpu in Cpu::available() {
        count("weighted sum", &name(cpu), || {
            let terms = weights.iter().zip(&vectors);
            black_box(with_isa!(cpu, |isa| isa.run(
                #[inline(always)]
                || terms.fold([0.0; LANES], |sum, (&w, v)| isa.mul_add(w, isa.widen(v), sum))
            )));
        });
    }
}

/// 12 rows through 384 by 64 weights.
pub(crate) fn encoder() {
    let (rows, inputs, outputs) = (12, 384, 64);
    let matrix = matrix::Matrix::new((outputs, inputs), &[], |_, _| 0.5);
    let (x, mut y) = (vec![0.5; rows * inputs], vec![0.0; rows * outputs]);
    count("encoder", "neon", || matrix.apply_spaced((&x, inputs), (&mut y, outputs)));
    count("encoder", "portable", || {
        let product = Product { matrix: &matrix, input: (&x, inputs), output: (&mut y, outputs) };
        black_box(product).run::<16, true>();
    });
}

/// 1,000 rows of 384 dimensions.
pub(crate) fn vector_scan() {
    let mut rng = Rng::with_seed(1);
    let query: Vec<i16> = repeat_with(|| rng.i16(-9999..9999)).take(black_box(384)).collect();
    let (rows, mut dots) = (vec![1; 1000 * query.len()], vec![0.0; 1000]);
    count("scan", "dotprod", || scan::scan(&rows, &query, &mut dots));
    count("scan", "portable", || scan::portable(&rows, &query, &mut dots));
}
