//! `Bm25Memory` and plain tantivy, each in RAM or on disk.

use std::time::Instant;

use anyhow::{Result, ensure};
use cantus::memory::{Bm25Memory, Entry, MemoryExt};
use cantus_bench::peak_memory_mb;
use serde::{Deserialize, Serialize};
use tantivy::{
    Index, ReloadPolicy, Searcher, TantivyDocument,
    collector::TopDocs,
    doc,
    query::QueryParser,
    schema::{IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions},
};

use crate::generated::{median_ms, query, text};

const BATCH: usize = 100;
const BATCHES: usize = 100;

#[derive(Serialize, Deserialize)]
pub(crate) struct Figures {
    /// To take in all the entries and answer a first query.
    pub(crate) load_ms: f64,
    pub(crate) recall_ms: f64,
    /// The mean for a batch, over enough of them to include the writing of segments.
    pub(crate) remember_and_recall_ms: f64,
    /// To open the files again and answer a first query.
    pub(crate) reopen_ms: Option<f64>,
    pub(crate) peak_mb: f64,
}

async fn measure(
    size: usize,
    mut remember_and_recall: impl AsyncFnMut(std::ops::Range<usize>, String) -> Result<usize>,
) -> Result<Figures> {
    let mut step = async |(new, query)| {
        ensure!(remember_and_recall(new, query).await? > 0, "a query found nothing");
        Ok(())
    };
    let load_ms = median_ms([(0..size, query(0))], &mut step).await?;
    let recall_ms = median_ms((0..1000).map(|n| (0..0, query(n * 7 % size))), &mut step).await?;
    let start = Instant::now();
    for first in (size..).step_by(BATCH).take(BATCHES) {
        step((first..first + BATCH, query(first))).await?;
    }
    let remember_and_recall_ms = 1e3 * start.elapsed().as_secs_f64() / BATCHES as f64;
    Ok(Figures {
        load_ms,
        recall_ms,
        remember_and_recall_ms,
        reopen_ms: None,
        peak_mb: peak_memory_mb()?,
    })
}

pub(crate) async fn ours(size: usize, on_disk: bool) -> Result<Figures> {
    let folder = tempfile::tempdir()?;
    let memory = if on_disk {
        Bm25Memory::open(folder.path().join("memory.db"))?
    } else {
        Bm25Memory::new()
    };
    let mut figures = measure(size, async |new, query| {
        for first in new.clone().step_by(10_000) {
            let batch = (first..new.end).take(10_000);
            memory.remember_all(batch.map(|n| Entry::new(text(n)).with_id(n.to_string()))).await?;
        }
        Ok(memory.recall(query).await?.len())
    })
    .await?;
    drop(memory);
    let reopen = async |query| {
        ensure!(
            Bm25Memory::open(folder.path().join("memory.db"))?.recall(query).await?.len() == 10
        );
        Ok(())
    };
    if on_disk {
        figures.reopen_ms = Some(median_ms((0..3).map(query), reopen).await?);
    }
    Ok(figures)
}

pub(crate) async fn tantivy(size: usize, on_disk: bool) -> Result<Figures> {
    let stemmed = TextFieldIndexing::default().set_tokenizer("en_stem");
    let stemmed = stemmed.set_index_option(IndexRecordOption::WithFreqs);
    let mut schema = Schema::builder();
    let id = schema.add_text_field("id", STRING | STORED);
    let body = TextOptions::default().set_indexing_options(stemmed).set_stored();
    let body = schema.add_text_field("text", body);
    let folder = tempfile::tempdir()?;
    let index = match on_disk {
        true => Index::create_in_dir(&folder, schema.build())?,
        false => Index::create_in_ram(schema.build()),
    };
    let mut writer = index.writer_with_num_threads(1, 200_000_000)?;
    let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
    let parser = QueryParser::for_index(&index, vec![body]);
    let search = |searcher: Searcher, query: &str| -> Result<usize> {
        let top = TopDocs::with_limit(10).order_by_score();
        let hits = searcher.search(&parser.parse_query(query)?, &top)?;
        let hits = hits.into_iter().map(|(_, address)| searcher.doc(address));
        Ok(hits.collect::<Result<Vec<TantivyDocument>, _>>()?.len())
    };
    let mut figures = measure(size, async |new, query| {
        if !new.is_empty() {
            for n in new {
                writer.add_document(doc!(id => n.to_string(), body => text(n)))?;
            }
            writer.commit()?;
            reader.reload()?;
        }
        search(reader.searcher(), &query)
    })
    .await?;
    writer.wait_merging_threads()?;
    let reopen = async |query: String| {
        ensure!(search(Index::open_in_dir(&folder)?.reader()?.searcher(), &query)? == 10);
        Ok(())
    };
    if on_disk {
        figures.reopen_ms = Some(median_ms((0..3).map(query), reopen).await?);
    }
    Ok(figures)
}
