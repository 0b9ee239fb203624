//! The slots that hold one term.

use std::ops::Range;

use tantivy::postings::BlockSegmentPostings;

use super::{
    segment::Segment,
    tail::{Posting, Tail},
};

/// A cursor, which only moves forward.
#[derive(Clone)]
pub(super) struct Postings {
    /// The slots and the postings of each segment that is still ahead, the nearest last.
    sealed: Vec<(Range<usize>, BlockSegmentPostings)>,
    tail: Vec<Posting>,
}

impl Postings {
    pub(super) fn of(term: &str, segments: &[Segment], tail: &Tail) -> std::io::Result<Self> {
        let (mut sealed, mut start) = (Vec::new(), 0);
        for segment in segments {
            sealed.extend(segment.postings(term)?.map(|it| (start..start + segment.slots, it)));
            start += segment.slots;
        }
        sealed.reverse();
        Ok(Self { sealed, tail: tail.get(term) })
    }

    /// How many there are, before the cursor has moved.
    pub(super) fn len(&self) -> usize {
        let sealed = self.sealed.iter().map(|(_, blocks)| blocks.doc_freq() as usize);
        sealed.sum::<usize>() + self.tail.len()
    }

    /// Visits the slot and the count of each posting in `slots`, and skips the blocks before them.
    #[inline]
    pub(super) fn for_each_in(&mut self, slots: Range<usize>, mut visit: impl FnMut(usize, u32)) {
        while let Some((segment, blocks)) = self.sealed.last_mut() {
            if slots.end <= segment.start {
                return;
            }
            if slots.start < segment.end {
                let mut at = blocks.seek(slots.start.saturating_sub(segment.start) as u32);
                while !blocks.docs().is_empty() {
                    for (&doc, &count) in blocks.docs()[at..].iter().zip(&blocks.freqs()[at..]) {
                        match segment.start + doc as usize {
                            slot if slot < slots.end => visit(slot, count),
                            _ => return,
                        }
                    }
                    blocks.advance();
                    at = 0;
                }
            }
            self.sealed.pop();
        }
        let start = self.tail.partition_point(|posting| (posting.slot as usize) < slots.start);
        let tail = self.tail[start..].iter().take_while(|it| (it.slot as usize) < slots.end);
        tail.for_each(|posting| visit(posting.slot as usize, posting.count));
    }

    /// How often the entry in `slot` holds the term.
    #[inline]
    pub(super) fn count_at(&mut self, slot: usize) -> u32 {
        let mut found = 0;
        self.for_each_in(slot..slot + 1, |_, count| found = count);
        found
    }
}
