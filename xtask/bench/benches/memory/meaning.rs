//! Vector search against NumPy, and encoding against sentence-transformers and onnxruntime.

use std::{
    collections::BTreeMap,
    io::{BufWriter, Write},
    path::Path,
    process::Command,
};

use anyhow::{Result, anyhow};
use cantus::memory::{Embed, Embedder, EmbeddingMemory, Entry, MemoryExt, Purpose};
use cantus_bench::{Options, Target, peak_memory_mb};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;
use xtask::stdout_of;

use crate::generated::{Generated, median_ms, vector};

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

#[derive(Serialize, Deserialize)]
pub(crate) struct Figures {
    /// The ten best entries for each query.
    pub(crate) top: Vec<Vec<usize>>,
    pub(crate) ms: f64,
    pub(crate) peak_mb: f64,
}

fn queries() -> impl Iterator<Item = String> {
    (0..100).map(|n| format!("query {n}"))
}

pub(crate) async fn ours(size: usize) -> Result<Figures> {
    let memory = EmbeddingMemory::new(Generated);
    for n in 0..size {
        memory.remember(Entry::new(n.to_string()).with_id(n.to_string())).await?;
    }
    memory.recall("encodes the backlog").await?;
    let mut top = Vec::new();
    let ms = median_ms(queries(), async |query| {
        let hits = memory.recall(query).await?;
        top.push(hits.iter().map(|hit| hit.id().parse()).collect::<Result<_, _>>()?);
        Ok(())
    });
    Ok(Figures { ms: ms.await?, top, peak_mb: peak_memory_mb()? })
}

pub(crate) fn numpy(size: usize) -> Result<Figures> {
    let (vectors, queries) = (write((0..size).map(|n| n.to_string()))?, write(queries())?);
    python("search", vectors.path(), queries.path())
}

fn write(texts: impl Iterator<Item = String>) -> Result<NamedTempFile> {
    let mut file = BufWriter::new(NamedTempFile::new()?);
    texts.flat_map(|text| vector(&text)).try_for_each(|x| file.write_all(&x.to_ne_bytes()))?;
    Ok(file.into_inner()?)
}

pub(crate) async fn encoding(options: &Options) -> Result<()> {
    let words = "we went to see my sister last weekend and she showed us her new pottery studio, \
        where the children painted unbelievably colourful bowls before dinner.";
    let (words, mut random) = (Vec::from_iter(words.split(' ')), fastrand::Rng::with_seed(1));
    let sentence = |_| {
        let words = (0..random.usize(8..60)).map(|_| words[random.usize(..words.len())]);
        words.collect::<Vec<_>>().join(" ")
    };
    let texts: Vec<String> = (0..640).map(sentence).collect();

    let embedder = Embedder::from_hub(MODEL);
    let encode = async |texts| {
        embedder.embed(texts, Purpose::Passage).await.map(drop).map_err(|error| anyhow!(error))
    };
    encode(vec!["loads the model".to_owned()]).await?;
    let ours = texts.len() as f64 * 1e3 / median_ms(vec![texts.clone(); 3], encode).await?;
    options.report("encoding", ours, "texts/s");

    let file = NamedTempFile::new()?;
    serde_json::to_writer(BufWriter::new(&file), &texts)?;
    for (peer, speed) in python::<BTreeMap<String, f64>>("speed", Path::new(MODEL), file.path())? {
        options.report(&format!("encoding: {peer}"), speed, "texts/s");
        let case = format!("encoding: speed against {peer}");
        match &*peer {
            "onnxruntime" => options.report(&case, ours / speed, "x"),
            _ => options.report_against(&case, ours / speed, "x", Target::AtLeast(1.0)),
        }
    }
    Ok(())
}

fn python<T: DeserializeOwned>(task: &str, first: &Path, second: &Path) -> Result<T> {
    let bin =
        xtask::pip_install("sentence-transformers", &["sentence-transformers", "onnxruntime"])?;
    let mut python = Command::new(bin.join("python"));
    python.arg(xtask::root().join("xtask/peers/embeddings.py")).arg(task).args([first, second]);
    Ok(serde_json::from_str(&stdout_of(&mut python)?)?)
}
