use std::fs;

use tokenizers::Tokenizer;

use super::{gguf, tekken::Tekken};
use crate::peers;

fn encode(tokenizer: &Tokenizer, text: &str) -> Vec<u32> {
    tokenizer.encode_fast(text, false).unwrap().get_ids().to_vec()
}

fn parse(json: Vec<u8>) -> Tokenizer {
    String::from_utf8(json).unwrap().parse().unwrap()
}

#[test]
#[ignore = "installs Mistral's library"]
fn tekken_gives_the_tokens_of_mistrals_own_library() {
    let texts = [
        "What's the weather in Oslo?  It's -12.5°C, isn't it?\r\n\n\tOK",
        "請幫我查台北明天的天氣，謝謝！🦀",
        r#"[{"name": "getHTTPResponse", "arguments": {"path": "a/b\\c", "n": 1234567}}]"#,
        "Привет, мир. नमस्ते दुनिया. e\u{301}  ",
    ];
    let mut script = peers::script("tekken.py", &["mistral-common==1.13.1"]);
    let (path, expected, opener): (String, Vec<Vec<u32>>, u32) = peers::answer(script.args(texts));
    let tekken: Tekken = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    let tokenizer = parse(tekken.to_json().unwrap());
    assert_eq!(texts.map(|text| encode(&tokenizer, text)).to_vec(), expected);
    assert_eq!(encode(&tokenizer, "[TOOL_CALLS]"), [opener]);
}

#[test]
#[ignore = "fetches llama.cpp's source"]
fn published_gguf_vocabularies_give_the_tokens_that_llama_cpp_expects() {
    let models = xtask::llama_cpp::models().unwrap();
    for name in ["llama-spm", "llama-bpe", "qwen2", "refact", "gpt-2"] {
        let path = |end: &str| models.join(format!("ggml-vocab-{name}.gguf{end}"));
        let tokenizer = parse(gguf::tokenizer(&path("")).unwrap());
        let [texts, tokens] = [".inp", ".out"].map(|end| fs::read_to_string(path(end)).unwrap());
        let cases = Vec::from_iter(texts.split("\n__ggml_vocab_test__\n").zip(tokens.lines()));
        assert!(cases.len() > 40, "{name}");
        for (text, tokens) in cases {
            let expected: Vec<u32> =
                tokens.split_whitespace().map(|it| it.parse().unwrap()).collect();
            assert_eq!(encode(&tokenizer, text), expected, "{name}: {text:?}");
        }
    }
}
