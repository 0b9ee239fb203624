//! A part of an index that no longer changes.

use std::{path::PathBuf, sync::Arc};

use tantivy::{
    IndexSettings, InvertedIndexReader, SegmentReader, Term,
    directory::{Directory, RamDirectory},
    doc,
    index::SegmentComponent,
    postings::BlockSegmentPostings,
    schema::{Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions},
};

use super::Terms;

/// The only field.
const FIELD: Field = Field::from_field_id(0);

/// A tantivy index of one segment, in RAM, which needs no writer's threads, lock or commit.
pub(super) struct Segment {
    index: tantivy::Index,
    directory: RamDirectory,
    terms: Arc<InvertedIndexReader>,
    pub(super) slots: usize,
    pub(super) bytes: usize,
    /// Whether it came from a disk, or has been offered to one.
    pub(super) is_stored: bool,
}

impl Segment {
    pub(super) fn write<'a>(entries: impl Iterator<Item = &'a Terms>) -> tantivy::Result<Self> {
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
        Self::open(writer.finalize()?, directory)
    }

    pub(super) fn merge<'a>(parts: impl Iterator<Item = &'a Self>) -> tantivy::Result<Self> {
        let parts = Vec::from_iter(parts.map(|part| part.index.clone()));
        let directory = RamDirectory::create();
        Self::open(tantivy::indexer::merge_indices(&parts, directory.clone())?, directory)
    }

    pub(super) fn files(&self) -> tantivy::Result<Vec<(PathBuf, Vec<u8>)>> {
        use SegmentComponent::{FastFields, FieldNorms, Positions, Postings, Store, Terms};
        let segment = &self.index.searchable_segments()?[0];
        let parts = [FastFields, FieldNorms, Positions, Postings, Store, Terms];
        let paths = parts.into_iter().map(|part| segment.relative_path(part));
        let paths = paths.chain(["meta.json".into()]);
        let paths = paths.filter(|path| self.directory.exists(path).unwrap_or(true));
        paths.map(|path| Ok((path.clone(), self.directory.atomic_read(&path)?))).collect()
    }

    pub(super) fn from_files<'a>(
        files: impl IntoIterator<Item = (PathBuf, &'a [u8])>,
    ) -> tantivy::Result<Self> {
        let directory = RamDirectory::create();
        files.into_iter().try_for_each(|(path, bytes)| directory.atomic_write(&path, bytes))?;
        let segment = Self::open(tantivy::Index::open(directory.clone())?, directory)?;
        Ok(Self { is_stored: true, ..segment })
    }

    fn open(index: tantivy::Index, directory: RamDirectory) -> tantivy::Result<Self> {
        let reader = SegmentReader::open(&index.searchable_segments()?[0])?;
        let (slots, bytes) = (reader.max_doc() as usize, directory.total_mem_usage());
        let terms = reader.inverted_index(FIELD)?;
        Ok(Self { index, directory, terms, slots, bytes, is_stored: false })
    }

    pub(super) fn postings(&self, term: &str) -> std::io::Result<Option<BlockSegmentPostings>> {
        let term = Term::from_field_text(FIELD, term);
        self.terms.read_block_postings(&term, IndexRecordOption::WithFreqs)
    }
}
