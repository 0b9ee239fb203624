//! The dot products of a query and many rows of bytes.

#[cfg(target_arch = "aarch64")]
mod dotprod;

use crate::simd;

/// The largest component of a query. Up to this, one splits into two signed bytes.
pub(crate) const QUERY_LIMIT: i16 = 127 * 256 + 127;

/// Fills `dots` with the product of `query` and each of the `rows`, which lie side by side.
pub(crate) fn scan(rows: &[i8], query: &[i16], dots: &mut [f32]) {
    #[cfg(target_arch = "aarch64")]
    let (rows, dots) = {
        let done = dotprod::scan(rows, query, dots);
        (&rows[done * query.len()..], &mut dots[done..])
    };
    portable(rows, query, dots);
}

/// Like [`scan`], in a loop that the compiler vectorises.
pub(crate) fn portable(rows: &[i8], query: &[i16], dots: &mut [f32]) {
    simd::run(
        #[inline(always)]
        || {
            for (product, row) in dots.iter_mut().zip(rows.chunks_exact(query.len())) {
                *product = dot(row, query) as f32;
            }
        },
    );
}

#[inline(always)]
pub(crate) fn dot(row: &[i8], query: &[i16]) -> i32 {
    let mut sum = 0_i32;
    for (&a, &b) in row.iter().zip(query) {
        sum = sum.wrapping_add(i32::from(a) * i32::from(b));
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_gives_each_rows_exact_product() {
        let mut random = fastrand::Rng::with_seed(1);
        for (count, length) in [(0, 64), (3, 64), (8, 1), (9, 63), (4, 64), (14, 200), (21, 384)] {
            let mut rows: Vec<i8> = (0..count * length).map(|_| random.i8(..)).collect();
            let mut query: Vec<i16> =
                (0..length).map(|_| random.i16(-QUERY_LIMIT..=QUERY_LIMIT)).collect();
            query.iter_mut().zip([QUERY_LIMIT, -QUERY_LIMIT, 128, -128]).for_each(|(q, x)| *q = x);
            rows.iter_mut().zip([i8::MIN, i8::MIN, i8::MAX]).for_each(|(byte, x)| *byte = x);

            let exact = |row: &[i8]| {
                row.iter().zip(&query).map(|(&a, &b)| i64::from(a) * i64::from(b)).sum::<i64>()
            };
            let expected: Vec<f32> = rows.chunks(length).map(|row| exact(row) as f32).collect();
            for run in [scan, portable] {
                let mut dots = vec![f32::NAN; count];
                run(&rows, &query, &mut dots);
                assert_eq!(dots, expected, "{count} rows of {length}");
            }
        }
    }
}
