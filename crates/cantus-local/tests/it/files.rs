use std::{
    fs,
    path::{Path, PathBuf},
};

use candle_core::quantized::GgmlDType;
use cantus_core::{
    Message, Part,
    model::{Deltas, Finish, Model, ModelErrorKind, Request},
};
use serde_json::{Value, json};

use crate::{
    answer, ask, open,
    tiny::{END, Tiny},
};

/// The one file in the cache under `folder` with this extension.
fn cached(folder: &Path, extension: &str) -> PathBuf {
    let files = fs::read_dir(folder.join("cache")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|path| path.extension().unwrap() == extension).collect();
    <[_; 1]>::try_from(files).map(|[file]| file).unwrap()
}

#[tokio::test]
async fn a_damaged_cache_is_rebuilt_and_a_sound_one_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let path = Tiny::new("llama").save(folder.path());
    let expected = answer(&open(&path), "Hi").await;
    let file = cached(folder.path(), "weights");
    let (sound, written) = (fs::read(&file).unwrap(), file.metadata().unwrap().modified().unwrap());
    open(&path).load().await.unwrap();
    assert_eq!(file.metadata().unwrap().modified().unwrap(), written);

    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    for damaged in [&flipped[..], &sound[..sound.len() / 2], &sound[..3], &[]] {
        fs::remove_file(&file).unwrap();
        fs::write(&file, damaged).unwrap();
        assert_eq!(answer(&open(&path), "Hi").await, expected);
        assert!(fs::read(&file).unwrap() == sound);
    }
}

#[tokio::test]
async fn changed_weights_are_prepared_again() {
    let folder = tempfile::tempdir().unwrap();
    for next in *b"xy" {
        let path = Tiny::new("llama").with_habit(58, next.into()).save(folder.path());
        assert_eq!(answer(&open(&path), "Hi").await.as_bytes()[0], next);
    }
}

#[tokio::test]
async fn a_new_model_restores_the_system_prompt_unless_its_file_is_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let path = Tiny::new("llama").save(folder.path());
    let mut request = Request::new([Message::user("Hi")]);
    request.system = "Be brief. ".repeat(20).into();
    let reply = async |is_saved| {
        let model = open(&path).with_saved_prompts(is_saved);
        let reply = model.reply(request.clone(), Deltas::default()).await.unwrap();
        (reply.parts, reply.usage.unwrap().cached > 200)
    };
    let (parts, _) = reply(true).await;
    assert_eq!(reply(true).await, (parts.clone(), true));
    assert_eq!(reply(false).await, (parts.clone(), false));
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let mode = |file: PathBuf| file.metadata().unwrap().mode() & 0o777;
        assert_eq!(mode(cached(folder.path(), "prompt")), 0o600);
        assert_eq!(mode(cached(folder.path(), "weights")), mode(path.join("config.json")));
    }
    fs::write(cached(folder.path(), "prompt"), "damaged").unwrap();
    assert_eq!(reply(true).await, (parts.clone(), false));
    assert_eq!(reply(true).await, (parts, true));
}

#[tokio::test]
async fn a_gguf_and_files_saved_on_windows_answer_as_the_plain_folder_does() {
    let (folder, mut tiny) = (tempfile::tempdir().unwrap(), Tiny::new("qwen2"));
    let path = tiny.save(folder.path());
    let expected = answer(&open(&path), "你好, 42").await;
    let gguf = tiny.save_gguf(folder.path(), GgmlDType::F32);
    assert_eq!(answer(&open(&gguf), "你好, 42").await, expected);
    for name in ["config.json", "tokenizer.json", "tokenizer_config.json"] {
        let text = fs::read_to_string(path.join(name)).unwrap();
        fs::write(path.join(name), format!("\u{feff}{text}\r\n")).unwrap();
    }
    assert_eq!(answer(&open(&path), "你好, 42").await, expected);
}

#[tokio::test]
async fn a_turn_ends_at_a_stop_token_that_the_files_do_not_name() {
    let (folder, mut tiny) = (tempfile::tempdir().unwrap(), Tiny::new("llama").with_habit(58, END));
    tiny.config["eos_token_id"] = 0.into();
    let path = tiny.save(folder.path());
    let settings = fs::read_to_string(path.join("tokenizer_config.json")).unwrap();
    fs::write(path.join("tokenizer_config.json"), settings.replace("eos_token", "pad_token"))
        .unwrap();
    let reply = ask(&open(&path), "Hi").await.unwrap();
    assert!(
        reply.finish != Finish::Truncated && Part::text_of(&reply.parts).is_empty(),
        "{reply:?}"
    );
}

#[tokio::test]
async fn a_tied_embedding_is_prepared_once() {
    let (folder, mut tiny) = (tempfile::tempdir().unwrap(), Tiny::new("qwen3"));
    tiny.config["tie_word_embeddings"] = true.into();
    let mut sizes = Vec::new();
    for _ in 0..2 {
        open(&tiny.save(folder.path())).load().await.unwrap();
        sizes.push(cached(folder.path(), "weights").metadata().unwrap().len());
        tiny.tensors.remove("lm_head.weight");
    }
    assert!(sizes[0].abs_diff(sizes[1]) < 100, "{sizes:?}");
}

#[tokio::test]
async fn an_unsupported_architecture_is_named() {
    let (folder, mut tiny) = (tempfile::tempdir().unwrap(), Tiny::new("mamba"));
    for path in [tiny.save(folder.path()), tiny.save_gguf(folder.path(), GgmlDType::F32)] {
        let error = open(&path).load().await.unwrap_err();
        assert_eq!(error.kind(), ModelErrorKind::Unsupported);
        assert!(error.message().contains("the architecture \"mamba\""), "{error}");
    }
}

#[tokio::test]
async fn a_broken_file_is_named() {
    let (folder, mut tiny) = (tempfile::tempdir().unwrap(), Tiny::new("llama"));
    let (path, gguf) = (tiny.save(folder.path()), tiny.save_gguf(folder.path(), GgmlDType::F16));
    let files = [(&path, path.join("model.safetensors")), (&path, path.join("config.json"))];
    for (model, file) in files.into_iter().chain([(&gguf, gguf.clone())]) {
        let whole = fs::read(&file).unwrap();
        for broken in [&whole[..whole.len() / 2], b"version 1 of a pointer to a large file", b""] {
            fs::write(&file, broken).unwrap();
            let error = open(model).load().await.unwrap_err();
            assert_eq!(error.kind(), ModelErrorKind::InvalidRequest);
            assert!(
                error.message().contains(&format!("cannot read {}", file.display())),
                "{error}"
            );
        }
    }
}

#[tokio::test]
async fn other_weights_are_never_loaded_in_place_of_those_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = Tiny::new("llama").save(folder.path());
    let usual = path.join("model.safetensors");
    for other in ["tuned.safetensors", "model-00001-of-00001.safetensors"] {
        fs::copy(&usual, path.join(other)).unwrap();
        let error = open(&path.join(other)).load().await.unwrap_err();
        assert!(error.message().contains("must be `model.safetensors`"), "{error}");
    }
    open(&usual).load().await.unwrap();
}

#[tokio::test]
async fn a_tensor_that_nothing_reads_is_named() {
    let (folder, mut tiny) = (tempfile::tempdir().unwrap(), Tiny::new("llama"));
    tiny.add("model.layers.1.self_attn.q_norm.weight", "blk.1.attn_q_norm.weight", &[64]);
    for path in [tiny.save(folder.path()), tiny.save_gguf(folder.path(), GgmlDType::F32)] {
        let error = open(&path).load().await.unwrap_err();
        assert_eq!(error.kind(), ModelErrorKind::Unsupported);
        assert!(error.message().contains("q_norm.weight"), "{error}");
    }
}

#[tokio::test]
async fn a_text_model_runs_without_its_vision_tower() {
    let (folder, mut tiny) = (tempfile::tempdir().unwrap(), Tiny::new("gemma3_text"));
    let expected = answer(&open(&tiny.save(folder.path())), "Hi").await;
    tiny.add("model.layers.0.self_attn.rotary_emb.inv_freq", "", &[32]);
    tiny.tensors =
        tiny.tensors.drain().map(|(name, it)| (format!("language_model.{name}"), it)).collect();
    tiny.add("vision_tower.vision_model.post_layernorm.weight", "", &[32]);
    tiny.add("multi_modal_projector.mm_soft_emb_norm.weight", "", &[32]);
    tiny.config =
        json!({"model_type": "gemma3", "eos_token_id": [END], "text_config": tiny.config});
    assert_eq!(answer(&open(&tiny.save(folder.path())), "Hi").await, expected);
}

#[tokio::test]
async fn a_template_in_its_own_file_comes_first() {
    let folder = tempfile::tempdir().unwrap();
    let path = Tiny::new("llama").save(folder.path());
    fs::write(path.join("chat_template.jinja"), "\u{feff}{{ messages[0].content }}\r\n!\r\n")
        .unwrap();
    assert_eq!(ask(&open(&path), "Hi").await.unwrap().usage.unwrap().input, 4);
}

#[tokio::test]
async fn a_template_that_cannot_work_fails_before_the_weights_are_looked_for() {
    for (template, cause) in [
        ("", "no chat template"),
        ("{% for m in messages %}", "syntax error"),
        ("{{ messages | no_such_filter }}", "no_such_filter"),
        ("{{ raise_exception('Only on Sundays') }}", "Only on Sundays"),
        ("Hello", "leaves out the user's message"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let path = Tiny::new("llama").with_chat(template, ["<a>", "<b>"]).save(folder.path());
        fs::remove_file(path.join("model.safetensors")).unwrap();
        let error = open(&path).load().await.unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn an_added_token_may_have_no_embedding() {
    let folder = tempfile::tempdir().unwrap();
    let path = Tiny::new("llama").save(folder.path());
    let expected = answer(&open(&path), "Hi <image>").await;
    let mut tokenizer: Value =
        serde_json::from_slice(&fs::read(path.join("tokenizer.json")).unwrap()).unwrap();
    let added = tokenizer["added_tokens"].as_array_mut().unwrap();
    added.push(added[0].clone());
    (added[4]["id"], added[4]["content"]) = (260.into(), "<image>".into());
    fs::write(path.join("tokenizer.json"), tokenizer.to_string()).unwrap();
    assert_eq!(answer(&open(&path), "Hi <image>").await, expected);
}
