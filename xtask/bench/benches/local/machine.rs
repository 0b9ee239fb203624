//! What bounds any engine on this machine.

use std::{fs, hint::black_box, thread, time::Instant};

use anyhow::{Context, Result};

use crate::sides::threads;

pub(crate) fn cpu_name() -> Result<String> {
    let info = fs::read_to_string("/proc/cpuinfo").context("the CPU's name needs Linux")?;
    let field = |name: &str| {
        let mut fields = info.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim() == name).map_or("?", |(_, value)| value.trim())
    };
    let kernels = ["avx2", "avx512f", "avx512_vnni", "amx_int8"];
    let flags = Vec::from_iter(field("flags").split(' ').filter(|flag| kernels.contains(flag)));
    let (name, family, model) = (field("model name"), field("cpu family"), field("model"));
    Ok(format!("{name} (family {family}, model {model}; {})", flags.join(", ")))
}

/// The most bytes a second that all the threads read from memory, in a few patterns of reading.
pub(crate) fn bandwidth() -> f64 {
    const BYTES: usize = 1 << 30;
    let lines = vec![[1_u64; 8]; BYTES / 64];
    let read = |share: &[[u64; 8]], streams: usize| {
        let length = share.len() / streams;
        let words =
            (0..length).flat_map(|at| (0..streams).map(move |it| share[it * length + at][0]));
        black_box(words.sum::<u64>());
    };
    let rate = |streams| {
        let start = Instant::now();
        thread::scope(|scope| {
            for share in lines.chunks(lines.len().div_ceil(threads())) {
                scope.spawn(move || read(share, streams));
            }
        });
        BYTES as f64 / start.elapsed().as_secs_f64()
    };
    [1, 2, 4, 8].repeat(3).into_iter().map(rate).fold(0.0, f64::max)
}
