//! Tiny models with random weights, saved as real ones are.

#![allow(dead_code, reason = "the unit tests and the integration tests each use a part")]

use std::{
    collections::HashMap,
    fs::{self, File},
    io::BufWriter,
    path::{Path, PathBuf},
};

use candle_core::{
    DType, Device, Tensor,
    quantized::{GgmlDType, QTensor, gguf_file},
};
use serde_json::{Value, json};

const WIDTH: usize = 256;
const LAYERS: usize = 2;
const HEADS: usize = 4;
const KV_HEADS: usize = 2;
const CONTEXT: usize = 4096;
const ROPE_BASE: f32 = 500.0;
/// The tokens after the 256 bytes. The first two are control tokens.
const SPECIAL_TOKENS: [&str; 4] = ["<|im_start|>", "<|im_end|>", "<tool_call>", "</tool_call>"];
pub(crate) const END: usize = 257;
pub(crate) const OPEN_CALL: usize = 258;
pub(crate) const CLOSE_CALL: usize = 259;
pub(crate) const VOCABULARY: usize = 256 + SPECIAL_TOKENS.len();

const PLAIN_TEMPLATE: &str = "\
{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}\
<|im_start|>assistant:";
const TOOL_TEMPLATE: &str = "\
{% for tool in tools or [] %}{{ tool | tojson }}\n{% endfor %}\
{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content.strip() }}\
{% for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}\
<|im_end|>\n{% endfor %}<|im_start|>assistant:";

pub(crate) struct Tiny {
    /// A `config.json`.
    pub(crate) config: Value,
    pub(crate) tensors: HashMap<String, Tensor>,
    /// Each tensor's name in GGUF.
    gguf_names: HashMap<String, String>,
    template: &'static str,
}

impl Tiny {
    /// Qwen's templates have tools, and Llama's has none.
    pub(crate) fn new(architecture: &str) -> Self {
        let head_size = if architecture == "qwen3" { 128 } else { WIDTH / HEADS };
        let config = json!({
            "model_type": architecture, "vocab_size": VOCABULARY, "hidden_size": WIDTH,
            "intermediate_size": 2 * WIDTH, "num_hidden_layers": LAYERS, "head_dim": head_size,
            "num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS, "hidden_act": "silu",
            "max_position_embeddings": CONTEXT, "rope_theta": ROPE_BASE, "rms_norm_eps": 1e-5,
            "sliding_window": CONTEXT, "use_sliding_window": false, "max_window_layers": LAYERS,
            "tie_word_embeddings": false, "attention_bias": false, "eos_token_id": END,
        });
        let (queries, keys) = (HEADS * head_size, KV_HEADS * head_size);
        let mut parts = vec![
            ("input_layernorm.weight", "attn_norm.weight", vec![WIDTH]),
            ("self_attn.q_proj.weight", "attn_q.weight", vec![queries, WIDTH]),
            ("self_attn.k_proj.weight", "attn_k.weight", vec![keys, WIDTH]),
            ("self_attn.v_proj.weight", "attn_v.weight", vec![keys, WIDTH]),
            ("self_attn.o_proj.weight", "attn_output.weight", vec![WIDTH, queries]),
            ("post_attention_layernorm.weight", "ffn_norm.weight", vec![WIDTH]),
            ("mlp.gate_proj.weight", "ffn_gate.weight", vec![2 * WIDTH, WIDTH]),
            ("mlp.up_proj.weight", "ffn_up.weight", vec![2 * WIDTH, WIDTH]),
            ("mlp.down_proj.weight", "ffn_down.weight", vec![WIDTH, 2 * WIDTH]),
        ];
        parts.extend(match architecture {
            "qwen2" => vec![
                ("self_attn.q_proj.bias", "attn_q.bias", vec![queries]),
                ("self_attn.k_proj.bias", "attn_k.bias", vec![keys]),
                ("self_attn.v_proj.bias", "attn_v.bias", vec![keys]),
            ],
            "qwen3" => vec![
                ("self_attn.q_norm.weight", "attn_q_norm.weight", vec![head_size]),
                ("self_attn.k_norm.weight", "attn_k_norm.weight", vec![head_size]),
            ],
            _ => vec![],
        });

        let template = if architecture == "llama" { PLAIN_TEMPLATE } else { TOOL_TEMPLATE };
        let mut tiny =
            Self { config, tensors: HashMap::new(), gguf_names: HashMap::new(), template };
        tiny.add("model.embed_tokens.weight", "token_embd.weight", &[VOCABULARY, WIDTH]);
        tiny.add("model.norm.weight", "output_norm.weight", &[WIDTH]);
        tiny.add("lm_head.weight", "output.weight", &[VOCABULARY, WIDTH]);
        for layer in 0..LAYERS {
            for (name, gguf, shape) in &parts {
                let name = format!("model.layers.{layer}.{name}");
                tiny.add(&name, &format!("blk.{layer}.{gguf}"), shape);
            }
        }
        tiny
    }

    /// Values are scaled so that every step matters to the logits, and are exact in 16 bits.
    fn add(&mut self, name: &str, gguf_name: &str, shape: &[usize]) {
        let mut rng = fastrand::Rng::with_seed(self.tensors.len() as u64);
        let (centre, spread) = match shape {
            [_] if name.ends_with("weight") => (1.0, 0.5),
            [_, columns] if !name.contains("embed") => (0.0, 2.0 / (*columns as f32).sqrt()),
            _ => (0.0, 1.0),
        };
        let values = (0..shape.iter().product()).map(|_| centre + spread * (rng.f32() * 2.0 - 1.0));
        let tensor = Tensor::from_vec(values.collect(), shape, &Device::Cpu).unwrap();
        let rounded = tensor.to_dtype(DType::BF16).unwrap().to_dtype(DType::F32).unwrap();
        self.tensors.insert(name.into(), rounded);
        self.gguf_names.insert(name.into(), gguf_name.into());
    }

    /// Makes `next` all but certain after `token`.
    pub(crate) fn with_habit(mut self, token: usize, next: usize) -> Self {
        let cue = self.tensors["model.embed_tokens.weight"].narrow(0, token, 1).unwrap();
        let head = self.tensors.get_mut("lm_head.weight").unwrap();
        *head = head.slice_assign(&[next..next + 1, 0..WIDTH], &(cue * 0.25).unwrap()).unwrap();
        self
    }

    /// Writes the files of a Hugging Face repository, and gives their folder.
    pub(crate) fn save(&self, parent: &Path) -> PathBuf {
        let folder = parent.join("tiny");
        fs::create_dir_all(&folder).unwrap();
        let added = (256..).zip(SPECIAL_TOKENS).map(|(id, content)| {
            json!({
                "id": id, "content": content, "special": id <= END,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            })
        });
        let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
        let vocab: HashMap<_, _> = tokens().into_iter().zip(0..256).collect();
        let tokenizer = json!({
            "added_tokens": Vec::from_iter(added), "pre_tokenizer": bytes, "decoder": bytes,
            "model": {"type": "BPE", "vocab": vocab, "merges": []},
        });
        let chat = json!({"chat_template": self.template, "eos_token": SPECIAL_TOKENS[1]});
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
        let architecture = self.config["model_type"].as_str().unwrap();
        let size = |name: &str| U32(self.config[name].as_u64().unwrap() as u32);
        let of_network = [
            ("context_length", size("max_position_embeddings")),
            ("block_count", size("num_hidden_layers")),
            ("embedding_length", size("hidden_size")),
            ("feed_forward_length", size("intermediate_size")),
            ("attention.head_count", size("num_attention_heads")),
            ("attention.head_count_kv", size("num_key_value_heads")),
            ("attention.key_length", size("head_dim")),
            ("attention.layer_norm_rms_epsilon", F32(1e-5)),
            ("rope.freq_base", F32(ROPE_BASE)),
        ];
        let of_network = of_network.map(|(key, value)| (format!("{architecture}.{key}"), value));
        let kinds = [1; 256].into_iter().chain([3, 3, 4, 4]);
        let others = [
            ("general.architecture", Text(architecture.into())),
            ("tokenizer.chat_template", Text(self.template.into())),
            ("tokenizer.ggml.model", Text("gpt2".into())),
            (
                "tokenizer.ggml.pre",
                Text(architecture.replace("llama", "llama3").replace("n3", "n2")),
            ),
            ("tokenizer.ggml.tokens", Array(tokens().into_iter().map(Text).collect())),
            ("tokenizer.ggml.token_type", Array(kinds.map(I32).collect())),
            ("tokenizer.ggml.merges", Array(Vec::new())),
            ("tokenizer.ggml.eos_token_id", U32(END as u32)),
        ];
        let metadata = of_network.iter().map(|(key, value)| (key.as_str(), value));
        let metadata: Vec<_> = metadata.chain(others.iter().map(|(k, v)| (*k, v))).collect();

        let mut tensors = Vec::new();
        for (name, tensor) in &mut self.tensors {
            let stored = if tensor.rank() == 2 { stored } else { GgmlDType::F32 };
            let mut saved = tensor.clone();
            if architecture == "llama" && (name.contains("q_proj") || name.contains("k_proj")) {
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
}

/// Each byte as byte-level BPE spells it, and then the special tokens.
fn tokens() -> Vec<String> {
    let mut spare = '\u{100}'..;
    let spell = |byte: u8| match byte {
        b'!'..=b'~' | 0xa1..=0xac | 0xae.. => char::from(byte).to_string(),
        _ => spare.next().unwrap().to_string(),
    };
    (0..=255).map(spell).chain(SPECIAL_TOKENS.map(String::from)).collect()
}
