//! Saves a tiny model as real ones are saved.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::BufWriter,
    path::{Path, PathBuf},
};

use candle_core::{
    DType, Device,
    quantized::{GgmlDType, QTensor, gguf_file},
};
use serde_json::json;

use super::{END, HEADS, Tiny, WIDTH};

impl Tiny {
    /// Writes the files of a Hugging Face repository, and gives their folder.
    pub(crate) fn save(&self, parent: &Path) -> PathBuf {
        let folder = parent.join("tiny");
        fs::create_dir_all(&folder).unwrap();
        let added = (256..).zip(self.special_tokens).map(|(id, content)| {
            json!({
                "id": id, "content": content, "special": id <= END,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            })
        });
        let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
        let vocab: HashMap<_, _> = self.tokens().into_iter().zip(0..256).collect();
        let tokenizer = json!({
            "added_tokens": Vec::from_iter(added), "pre_tokenizer": bytes, "decoder": bytes,
            "model": {"type": "BPE", "vocab": vocab, "merges": []},
        });
        let chat = json!({"chat_template": self.template, "eos_token": self.special_tokens[1]});
        let files =
            [("config", &self.config), ("tokenizer", &tokenizer), ("tokenizer_config", &chat)];
        for (name, json) in files {
            fs::write(folder.join(name).with_extension("json"), json.to_string()).unwrap();
        }
        let halves = self.tensors.iter().map(|(name, t)| (name, t.to_dtype(DType::BF16).unwrap()));
        candle_core::safetensors::save(&halves.collect(), folder.join("model.safetensors"))
            .unwrap();
        folder
    }

    /// Writes a GGUF as llama.cpp's converter would, and rounds this model's values to the file's.
    pub(crate) fn save_gguf(&mut self, parent: &Path, stored: GgmlDType) -> PathBuf {
        use gguf_file::Value::{Array, F32, I32, String as Text, U32};
        let architecture = self.config["model_type"].as_str().unwrap().trim_end_matches("_text");
        let of_network = [
            ("context_length", "max_position_embeddings"),
            ("block_count", "num_hidden_layers"),
            ("embedding_length", "hidden_size"),
            ("feed_forward_length", "intermediate_size"),
            ("attention.head_count", "num_attention_heads"),
            ("attention.head_count_kv", "num_key_value_heads"),
            ("attention.key_length", "head_dim"),
            ("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
            ("attention.sliding_window", "sliding_window"),
            ("attention.scale", "attention_multiplier"),
            ("rope.freq_base", "rope_theta"),
            ("rope.freq_base_swa", "rope_local_base_freq"),
            ("embedding_scale", "embedding_multiplier"),
            ("residual_scale", "residual_multiplier"),
            ("logit_scale", "logits_scaling"),
        ];
        let of_network = Vec::from_iter(of_network.into_iter().filter_map(|(key, name)| {
            let number = self.config[name].as_f64()?;
            let value =
                if self.config[name].is_u64() { U32(number as u32) } else { F32(number as f32) };
            Some((format!("{architecture}.{key}"), value))
        }));
        let kinds = [1; 256].into_iter().chain([3, 3, 4, 4]);
        let others = [
            ("general.architecture", Text(architecture.into())),
            ("tokenizer.chat_template", Text(self.template.clone())),
            ("tokenizer.ggml.model", Text("gpt2".into())),
            (
                "tokenizer.ggml.pre",
                Text(if architecture.starts_with("qwen") { "qwen2" } else { "llama3" }.into()),
            ),
            ("tokenizer.ggml.tokens", Array(self.tokens().into_iter().map(Text).collect())),
            ("tokenizer.ggml.token_type", Array(kinds.map(I32).collect())),
            ("tokenizer.ggml.merges", Array(Vec::new())),
            ("tokenizer.ggml.eos_token_id", U32(END as u32)),
        ];
        let metadata = of_network.iter().map(|(key, value)| (key.as_str(), value));
        let metadata: Vec<_> = metadata.chain(others.iter().map(|(k, v)| (*k, v))).collect();

        let (mut tensors, norm_offset) = (Vec::new(), self.norm_offset());
        let interleaves = ["llama", "mistral", "smollm3", "granite"].contains(&architecture);
        for (name, tensor) in &mut self.tensors {
            let stored = if tensor.rank() == 2 { stored } else { GgmlDType::F32 };
            let mut saved = tensor.clone();
            if name.ends_with("norm.weight") {
                saved = (saved + f64::from(norm_offset)).unwrap();
            } else if interleaves && (name.contains("q_proj") || name.contains("k_proj")) {
                let halves = tensor.reshape(((), 2, WIDTH / HEADS / 2, WIDTH)).unwrap();
                saved = halves.transpose(1, 2).unwrap().reshape(tensor.shape()).unwrap();
            }
            tensors.push((&*self.gguf_names[name], QTensor::quantize(&saved, stored).unwrap()));
            *tensor = QTensor::quantize(tensor, stored).unwrap().dequantize(&Device::Cpu).unwrap();
        }
        let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (*name, tensor)).collect();
        let path = parent.join("tiny.gguf");
        let mut file = BufWriter::new(File::create(&path).unwrap());
        gguf_file::write(&mut file, &metadata, &tensors).unwrap();
        path
    }

    /// Each byte as byte-level BPE spells it, and then the special tokens.
    fn tokens(&self) -> Vec<String> {
        let mut spare = '\u{100}'..;
        let spell = |byte: u8| match byte {
            b'!'..=b'~' | 0xa1..=0xac | 0xae.. => char::from(byte).to_string(),
            _ => spare.next().unwrap().to_string(),
        };
        (0..=255).map(spell).chain(self.special_tokens.map(String::from)).collect()
    }
}
