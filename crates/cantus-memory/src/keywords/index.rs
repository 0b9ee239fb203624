//! One scope's inverted index.
//!
//! Writing a tantivy segment takes milliseconds however little it holds, so the newest entries
//! wait in a [`Tail`], and are searched with the segments by the same statistics.

use std::sync::Arc;

use cantus_core::memory::{Entry, MemoryError, MemoryErrorKind};
use tantivy::{
    IndexSettings, InvertedIndexReader, SegmentReader, Term,
    directory::RamDirectory,
    doc,
    postings::BlockSegmentPostings,
    schema::{Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions},
};

use super::{
    Bm25, Terms,
    tail::{Posting, Tail},
};
use crate::Result;

/// The tail becomes a segment when it holds this many entries, or about this many postings.
const TAIL: usize = 2048;
const TAIL_POSTINGS: usize = 200_000;
/// The most entries that one [`Index::index_new`] takes, which bounds how long writers wait.
const STEP: usize = 32_768;
/// The only field.
const FIELD: Field = Field::from_field_id(0);
/// The length of a removed entry. It makes the score zero with no branch in the inner loop.
const REMOVED: f32 = f32::INFINITY;

#[derive(Default)]
pub(crate) struct Index {
    /// Each covers the next range of slots, and is over four times the size of the one after it.
    segments: Vec<Segment>,
    /// The slots after the segments'.
    tail: Tail,
    /// The length of each slot that is indexed.
    lengths: Vec<f32>,
    entries: u64,
    total_length: u64,
}

impl Index {
    /// How many slots are indexed.
    pub(crate) fn slots(&self) -> usize {
        self.lengths.len()
    }

    /// An estimate of the RAM that it holds.
    pub(crate) fn bytes(&self) -> usize {
        let segments: usize = self.segments.iter().map(|segment| segment.bytes).sum();
        segments + self.tail.bytes() + self.lengths.capacity() * size_of::<f32>()
    }

    /// Indexes some or all of the `slots` that are new.
    pub(crate) fn index_new(&mut self, slots: &[Option<Entry>]) -> Result<()> {
        let sealed = self.segments.iter().map(|segment| segment.slots).sum();
        let (start, end) = (self.slots(), slots.len().min(self.slots() + STEP));
        if start == end {
            return Ok(());
        }
        let terms = |slot: &Option<Entry>| Terms::of_entry(slot.as_ref().map_or("", Entry::text));
        let new: Vec<Terms> = slots[start..end].iter().map(terms).collect();
        let postings = new.iter().map(|terms| terms.length() as usize).sum::<usize>();
        if end - sealed >= TAIL || self.tail.len() + postings > TAIL_POSTINGS {
            let waiting: Vec<Terms> = slots[sealed..start].iter().map(terms).collect();
            self.seal(waiting.iter().chain(&new)).map_err(failed)?;
        } else {
            self.tail.extend((start..).zip(&new));
        }
        self.lengths.reserve(new.len());
        for (slot, terms) in (start..).zip(&new) {
            self.lengths.push(terms.length() as f32);
            self.entries += 1;
            self.total_length += u64::from(terms.length());
            if slots[slot].is_none() {
                self.remove(slot);
            }
        }
        Ok(())
    }

    /// Replaces the tail by a segment of `entries`, merged with those that are not far larger.
    fn seal<'a>(&mut self, entries: impl Iterator<Item = &'a Terms>) -> tantivy::Result<()> {
        let mut segment = Segment::write(entries)?;
        let (mut kept, mut slots) = (self.segments.len(), segment.slots);
        while kept > 0 && self.segments[kept - 1].slots <= 4 * slots {
            kept -= 1;
            slots += self.segments[kept].slots;
        }
        if kept < self.segments.len() {
            let parts = self.segments[kept..].iter().chain([&segment]);
            let parts: Vec<_> = parts.map(|segment| segment.index.clone()).collect();
            let directory = RamDirectory::create();
            let merged = tantivy::indexer::merge_indices(&parts, directory.clone())?;
            segment = Segment::open(merged, &directory)?;
        }
        self.segments.truncate(kept);
        self.segments.push(segment);
        self.tail = Tail::default();
        Ok(())
    }

    /// Takes an entry out of the statistics and of every search.
    pub(crate) fn remove(&mut self, slot: usize) {
        if let Some(length) = self.lengths.get_mut(slot) {
            self.entries -= 1;
            self.total_length = self.total_length.saturating_sub(*length as u64);
            *length = REMOVED;
        }
    }

    /// The score of each indexed slot.
    pub(crate) fn scores(&self, terms: &[String]) -> Result<Vec<f32>> {
        let bm25 = Bm25::new(self.entries, self.total_length);
        let postings = terms.iter().map(|term| self.postings(term));
        let postings = postings.collect::<std::io::Result<Vec<_>>>().map_err(failed)?;
        let doc_freqs: Vec<usize> = postings.iter().map(|term| self.doc_freq(term)).collect();
        let mut scores = vec![0.0; self.slots()];
        for (postings, weight) in postings.into_iter().zip(bm25.weights(&doc_freqs)) {
            postings.for_each(|slot, count| {
                scores[slot] += weight * bm25.tf_weight(count as f32, self.lengths[slot]);
            });
        }
        Ok(scores)
    }

    fn postings(&self, term: &str) -> std::io::Result<Postings<'_>> {
        let (tail, newest) = self.tail.get(term);
        if self.segments.is_empty() {
            return Ok(Postings { blocks: Vec::new(), tail, newest });
        }
        let term = Term::from_field_text(FIELD, term);
        let (mut blocks, mut first_slot) = (Vec::new(), 0);
        for segment in &self.segments {
            let found = segment.terms.read_block_postings(&term, IndexRecordOption::WithFreqs)?;
            blocks.extend(found.map(|found| (first_slot, found)));
            first_slot += segment.slots;
        }
        Ok(Postings { blocks, tail, newest })
    }

    fn doc_freq(&self, postings: &Postings<'_>) -> usize {
        if self.entries == self.slots() as u64 {
            let sealed = postings.blocks.iter().map(|(_, blocks)| blocks.doc_freq() as usize);
            return sealed.sum::<usize>() + postings.tail.len() + postings.newest.len();
        }
        let mut count = 0;
        postings.clone().for_each(|slot, _| count += usize::from(self.lengths[slot] != REMOVED));
        count
    }
}

/// The slots that hold one term.
#[derive(Clone)]
struct Postings<'a> {
    /// For each segment, its first slot and its postings.
    blocks: Vec<(usize, BlockSegmentPostings)>,
    tail: &'a [Posting],
    newest: Vec<Posting>,
}

impl Postings<'_> {
    fn for_each(self, mut visit: impl FnMut(usize, u32)) {
        for (first_slot, mut blocks) in self.blocks {
            while !blocks.docs().is_empty() {
                for (&doc, &count) in blocks.docs().iter().zip(blocks.freqs()) {
                    visit(first_slot + doc as usize, count);
                }
                blocks.advance();
            }
        }
        self.tail
            .iter()
            .chain(&self.newest)
            .for_each(|posting| visit(posting.slot as usize, posting.count));
    }
}

/// An index of one segment, in RAM, which needs no writer's threads, lock or commit.
struct Segment {
    index: tantivy::Index,
    terms: Arc<InvertedIndexReader>,
    slots: usize,
    bytes: usize,
}

impl Segment {
    fn write<'a>(entries: impl Iterator<Item = &'a Terms>) -> tantivy::Result<Self> {
        let indexing = TextFieldIndexing::default()
            .set_tokenizer("whitespace")
            .set_fieldnorms(false)
            .set_index_option(IndexRecordOption::WithFreqs);
        let mut schema = Schema::builder();
        schema.add_text_field("terms", TextOptions::default().set_indexing_options(indexing));
        let settings =
            IndexSettings { docstore_compress_dedicated_thread: false, ..Default::default() };
        let builder = tantivy::Index::builder().schema(schema.build()).settings(settings);
        let directory = RamDirectory::create();
        let mut writer = builder.single_segment_index_writer(directory.clone(), 15_000_000)?;
        for terms in entries {
            writer.add_document(doc!(FIELD => terms.spaced()))?;
        }
        Self::open(writer.finalize()?, &directory)
    }

    fn open(index: tantivy::Index, directory: &RamDirectory) -> tantivy::Result<Self> {
        let reader = SegmentReader::open(&index.searchable_segments()?[0])?;
        let (slots, bytes) = (reader.max_doc() as usize, directory.total_mem_usage());
        Ok(Self { terms: reader.inverted_index(FIELD)?, slots, bytes, index })
    }
}

fn failed(error: impl std::error::Error + Send + Sync + 'static) -> MemoryError {
    let message = format!("the keyword index failed: {error}");
    MemoryError::new(MemoryErrorKind::Unavailable, message).with_source(error)
}
