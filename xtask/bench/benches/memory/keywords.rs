//! `Bm25Memory` and plain tantivy, each in RAM or on disk.

use anyhow::{Result, ensure};
use cantus::memory::{Bm25Memory, Entry, MemoryExt};
use cantus_bench::peak_memory_mb;
use serde::{Deserialize, Serialize};
use tantivy::{
    Index, ReloadPolicy, TantivyDocument,
    collector::TopDocs,
    doc,
    query::QueryParser,
    schema::{IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions},
};

use crate::generated::{median_ms, query, text};

#[derive(Serialize, Deserialize)]
pub(crate) struct Figures {
    /// To take in all the entries and answer a first query.
    pub(crate) load_ms: f64,
    pub(crate) recall_ms: f64,
    pub(crate) remember_and_recall_ms: f64,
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
    Ok(Figures {
        load_ms: median_ms([(0..size, query(0))], &mut step).await?,
        recall_ms: median_ms((0..1000).map(|n| (0..0, query(n * 7 % size))), &mut step).await?,
        remember_and_recall_ms: median_ms((size..size + 100).map(|n| (n..n + 1, query(n))), step)
            .await?,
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
    measure(size, async |new, query| {
        for first in new.clone().step_by(10_000) {
            let batch = (first..new.end).take(10_000);
            memory.remember_all(batch.map(|n| Entry::new(text(n)).with_id(n.to_string()))).await?;
        }
        Ok(memory.recall(query).await?.len())
    })
    .await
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
    measure(size, async |new, query| {
        if !new.is_empty() {
            for n in new {
                writer.add_document(doc!(id => n.to_string(), body => text(n)))?;
            }
            writer.commit()?;
            reader.reload()?;
        }
        let searcher = reader.searcher();
        let top = TopDocs::with_limit(10).order_by_score();
        let hits = searcher.search(&parser.parse_query(&query)?, &top)?;
        let hits = hits.into_iter().map(|(_, address)| searcher.doc(address));
        Ok(hits.collect::<Result<Vec<TantivyDocument>, _>>()?.len())
    })
    .await
}
