//! The paged KV cache, in 16-bit floats.

use std::sync::Arc;

use half::{f16, slice::HalfBitsSliceExt, slice::HalfFloatSliceExt};

use crate::{
    kernel::{HalfLanes, LANES},
    weights::ModelConfig,
};

/// The tokens in a page.
pub(crate) const PAGE_TOKENS: usize = LANES;

/// For each layer and head, keys as `[feature][token]` and then values as
/// `[16 features][token][feature]`: both halves of attention then read whole vectors.
pub(crate) type KvPage = Arc<Vec<HalfLanes>>;

/// The keys and values of `tokens`. Pages are copy-on-write, so clones share them.
#[derive(Clone, Default)]
pub(crate) struct KvCache {
    pub(crate) tokens: Vec<u32>,
    pub(crate) pages: Vec<KvPage>,
}

impl KvCache {
    pub(crate) fn len(&self) -> usize {
        self.tokens.len()
    }

    /// The length of the prefix that this has in common with `tokens`.
    pub(crate) fn common_prefix_len(&self, tokens: &[u32]) -> usize {
        self.tokens.iter().zip(tokens).take_while(|(a, b)| a == b).count()
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.tokens.truncate(len);
        self.pages.truncate(self.len().div_ceil(PAGE_TOKENS));
    }

    /// Appends `tokens`, whose keys and values are yet to be written.
    pub(super) fn extend(&mut self, tokens: &[u32], config: &ModelConfig) {
        self.tokens.extend(tokens);
        let blank = || Arc::new(vec![[0; LANES]; config.page_len()]);
        self.pages.resize_with(self.len().div_ceil(PAGE_TOKENS), blank);
    }

    /// For each head of `layer`, what writes its tokens from `start` on.
    pub(super) fn writers(
        &mut self,
        layer: usize,
        start: usize,
        config: &ModelConfig,
    ) -> Vec<HeadWriter<'_>> {
        let (first_page, heads) = (start / PAGE_TOKENS, config.kv_heads);
        let mut writers: Vec<_> =
            (0..heads).map(|_| HeadWriter { first_page, pages: Vec::new() }).collect();
        for page in &mut self.pages[first_page..] {
            let slots = Arc::make_mut(page).chunks_mut(2 * config.head_size).skip(layer * heads);
            writers.iter_mut().zip(slots).for_each(|(writer, slot)| writer.pages.push(slot));
        }
        writers
    }

    /// One page's keys and values for a head of `size` features. `slot` is `layer * kv_heads + head`.
    #[inline(always)]
    pub(super) fn head(&self, slot: usize, size: usize, page: usize) -> [&[HalfLanes]; 2] {
        self.pages[page][slot * 2 * size..][..2 * size].split_at(size).into()
    }
}

pub(super) struct HeadWriter<'a> {
    first_page: usize,
    pages: Vec<&'a mut [HalfLanes]>,
}

impl HeadWriter<'_> {
    pub(super) fn write(&mut self, position: usize, key: &[f32], value: &[f32]) {
        let page = &mut self.pages[position / PAGE_TOKENS - self.first_page];
        let (keys, values) = page.split_at_mut(key.len());
        for (lanes, keys) in key.as_chunks().0.iter().zip(keys.chunks_mut(LANES)) {
            for (half, keys) in to_f16(lanes).into_iter().zip(keys) {
                keys[position % PAGE_TOKENS] = half;
            }
        }
        for (lanes, values) in value.as_chunks().0.iter().zip(values.chunks_mut(PAGE_TOKENS)) {
            values[position % PAGE_TOKENS] = to_f16(lanes);
        }
    }
}

/// Saturates, since an infinity in a masked position would still turn a sum into NaN.
fn to_f16(lanes: &[f32; LANES]) -> HalfLanes {
    let limit = f16::MAX.to_f32_const();
    let mut halves = [0; LANES];
    halves
        .reinterpret_cast_mut::<f16>()
        .convert_from_f32_slice(&lanes.map(|x| x.clamp(-limit, limit)));
    halves
}
