//! The real models. Only all-MiniLM-L6-v2 is downloaded, unless the run is a full one.

use std::{fs, process::Command, sync::LazyLock};

use cantus_core::memory::{Embed, MemoryErrorKind, MemoryExt, Purpose};
use cantus_memory::{Embedder, EmbeddingMemory, HybridMemory, Reranker};
use serde_json::{Value, json};

use crate::support::{Fake, best, entry, fixture, ids};

const SMALLEST: &str = "sentence-transformers/all-MiniLM-L6-v2";
static EMBEDDER: LazyLock<Embedder> = LazyLock::new(|| Embedder::from_hub(SMALLEST));

fn texts() -> Vec<String> {
    let long = (0..300).map(|n| format!("Day {n}: rain. ")).collect::<String>();
    ["I am allergic to peanuts.", "我對花生過敏", "", "  Ünïcode,\n🥜 and get_user_name() ", &long]
        .map(String::from)
        .into()
}

fn assert_close(ours: &[Vec<f32>], theirs: &[Vec<f32>], cosine: f32) {
    assert_eq!(ours.len(), theirs.len());
    for (index, (a, b)) in ours.iter().zip(theirs).enumerate() {
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let found = dot(a, b) / (dot(a, a) * dot(b, b)).sqrt();
        assert!(a.len() == b.len() && found >= cosine, "text {index} has a cosine of {found}");
    }
}

/// What sentence-transformers gives for `inputs`.
fn reference(task: &str, model: &str, inputs: Value) -> Vec<Vec<f32>> {
    let bin =
        xtask::pip_install("sentence-transformers", &["sentence-transformers", "onnxruntime"]);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, inputs.to_string()).unwrap();
    let mut python = Command::new(bin.unwrap().join("python"));
    python
        .arg(xtask::root().join("xtask/peers/embeddings.py"))
        .args([task, model])
        .arg(file.path());
    let output = python.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[tokio::test]
async fn vectors_match_those_recorded_from_sentence_transformers() {
    let recorded = fs::read(fixture("all-MiniLM-L6-v2.json")).unwrap();
    let ours = EMBEDDER.embed(texts(), Purpose::Passage).await.unwrap();
    assert_close(&ours, &serde_json::from_slice::<Vec<_>>(&recorded).unwrap(), 0.9999);
}

#[tokio::test]
#[ignore = "installs torch and downloads three models"]
async fn full_vectors_match_sentence_transformers() {
    for (embedder, purpose, prefix) in [
        (EMBEDDER.clone(), Purpose::Passage, ""),
        (Embedder::english(), Purpose::Query, "query: "),
        (Embedder::english(), Purpose::Passage, "passage: "),
        (Embedder::multilingual(), Purpose::Passage, ""),
    ] {
        let prefixed = texts().iter().map(|text| format!("{prefix}{text}")).collect();
        let theirs = reference("vectors", embedder.name(), prefixed);
        assert_close(&embedder.embed(texts(), purpose).await.unwrap(), &theirs, 0.9999);
    }
}

#[tokio::test]
#[ignore = "installs torch and downloads 2 GB"]
async fn full_other_families_match_sentence_transformers() {
    // candle gives DistilBERT the GELU that is approximated by tanh.
    for (id, cosine) in [
        ("FacebookAI/xlm-roberta-base", 0.99999),
        ("answerdotai/ModernBERT-base", 0.99999),
        ("distilbert/distilbert-base-uncased", 0.9999),
    ] {
        let ours = Embedder::from_hub(id).embed(texts(), Purpose::Passage).await.unwrap();
        assert_close(&ours, &reference("vectors", id, texts().into()), cosine);
    }
}

#[tokio::test]
#[ignore = "installs torch and downloads 1 GB"]
async fn full_a_prompt_is_pooled_or_left_out_as_in_sentence_transformers() {
    for (id, pooling, include_prompt) in [
        ("answerdotai/ModernBERT-base", "mean", true),
        ("answerdotai/ModernBERT-base", "mean", false),
        (SMALLEST, "cls", false),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let settings = json!({
            "folder": folder.path(), "pooling": pooling, "include_prompt": include_prompt,
            "prompt": "search query: ", "model_max_length": 48, "texts": texts(),
        });
        let theirs = reference("prompted", id, settings);
        let ours = Embedder::from_dir(folder.path()).embed(texts(), Purpose::Query).await.unwrap();
        assert_close(&ours, &theirs, 0.99999);
    }
}

#[tokio::test]
#[ignore = "installs torch and downloads the reranker"]
async fn full_the_reranker_adds_the_cross_encoders_logit() {
    adds_the_logit("cross-encoder/ms-marco-MiniLM-L6-v2", Reranker::english()).await;
}

#[tokio::test]
#[ignore = "installs torch and downloads 1 GB"]
async fn full_an_xlm_roberta_reranks() {
    let folder = tempfile::tempdir().unwrap();
    reference("add_head", "FacebookAI/xlm-roberta-base", json!(folder.path()));
    adds_the_logit(folder.path().to_str().unwrap(), Reranker::from_dir(folder.path())).await;
}

async fn adds_the_logit(model: &str, reranker: Reranker) {
    let (query, texts) = ("What can't I eat?", texts());
    let plain = HybridMemory::new(Fake::words());
    plain.remember_all(texts.iter().filter(|text| !text.is_empty())).await.unwrap();
    let before = plain.recall(query).await.unwrap();
    let pairs = before.iter().map(|hit| json!([query, hit.text()])).collect();
    let logits = reference("logits", model, pairs);

    let after = plain.with_reranker(reranker).recall(query).await.unwrap();
    assert!(after.len() == 4 && after.is_sorted_by(|a, b| a.score() >= b.score()));
    for (hit, logit) in before.iter().zip(logits) {
        let reranked = after.iter().find(|other| other.id() == hit.id()).unwrap();
        assert!((reranked.score() - hit.score() - 0.1 * logit[0]).abs() < 1e-3, "{hit:?}");
    }
}

#[tokio::test]
#[ignore = "downloads 470 MB"]
async fn full_recall_crosses_languages() {
    let memory = EmbeddingMemory::new(Embedder::multilingual());
    memory.remember_all(["我對花生過敏", "我的班機九點起飛"]).await.unwrap();
    assert_eq!(best(&memory, "Which food is dangerous for me?").await.text(), "我對花生過敏");
}

#[tokio::test]
async fn a_text_has_one_vector_alone_or_in_a_batch() {
    let together = EMBEDDER.embed(texts(), Purpose::Passage).await.unwrap();
    for (text, vector) in texts().into_iter().zip(together) {
        assert_eq!(EMBEDDER.embed(vec![text], Purpose::Passage).await.unwrap(), [vector]);
    }
}

#[tokio::test]
async fn meaning_is_found_past_the_models_length() {
    let filler = "The committee met and approved the minutes. ".repeat(80);
    let ending = "My puppy loves chasing a ball, and barks at the postman. ".repeat(20);
    let memory = EmbeddingMemory::new(EMBEDDER.clone());
    let entries = [entry("with", &format!("{filler}{ending}")), entry("without", &filler)];
    memory.remember_all(entries).await.unwrap();
    memory.remember(entry("near", "We went to the zoo.")).await.unwrap();
    assert_eq!(ids(&memory, "a playful dog").await, ["with", "near", "without"]);
}

#[tokio::test]
async fn a_folder_loads_once_it_holds_a_model_that_runs() {
    let folder = tempfile::tempdir().unwrap();
    let memory = EmbeddingMemory::new(Embedder::from_dir(folder.path()));
    memory.remember_all(["My dog barks", "Taxes are due"]).await.unwrap();
    let refuses_for = async |cause: &str| {
        let error = memory.recall("pet").await.unwrap_err();
        assert_eq!(error.kind(), MemoryErrorKind::Model);
        assert!(error.message().contains(cause), "{error}");
    };
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let copy = |name: &str| {
        let file = cantus_hub::Source::hub(SMALLEST).file(name).unwrap();
        fs::write(folder.path().join(name), fs::read(file).unwrap()).unwrap();
    };
    refuses_for("config.json").await;
    write("config.json", r#"{"model_type": "mpnet"}"#);
    refuses_for("mpnet").await;
    copy("config.json");
    copy("tokenizer.json");
    write("modules.json", r#"[{"type": "sentence_transformers.models.Dense"}]"#);
    refuses_for("Dense").await;
    copy("modules.json");
    write("model.safetensors", "not weights");
    refuses_for("model.safetensors").await;
    copy("model.safetensors");
    assert_eq!(best(&memory, "pet").await.text(), "My dog barks");
}

#[tokio::test]
async fn a_model_that_is_named_as_an_e5_gets_its_prefixes() {
    let named = EMBEDDER.clone().with_name("e5-small-v2");
    let prefixed = EMBEDDER.embed(vec!["query: tea".into()], Purpose::Query).await.unwrap();
    assert_close(&named.embed(vec!["tea".into()], Purpose::Query).await.unwrap(), &prefixed, 0.999);
}
