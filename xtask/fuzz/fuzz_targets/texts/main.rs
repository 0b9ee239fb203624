//! Gives each input to every reader of what models, people and clients write. `CONTRIBUTING.md`
//! has the command.
//!
//! Crates that are slow to build lend their modules by path, and get stand-ins for what is around
//! those modules.

#![no_main]
#![allow(dead_code, reason = "only a part of each included module is used")]

// The local model's code names one trait of that crate.
extern crate self as llguidance;

mod agent_file;
mod answers;
mod cases;
mod documents;
mod keywords;
mod local;
mod local_model;
mod mcp;
mod providers;
mod web;

use std::{env, fs, path::PathBuf, process, sync::LazyLock};

use tokio::runtime::{Builder, Runtime};

// What the included modules look for at the root of their crates.
use self::{
    documents::{SkipCause, chunk, outline},
    local as chat, local_model as error, local_model as inference, local_model as kernel,
    local_model as template, local_model as toktrie,
    mcp::{McpError, McpErrorKind},
    providers::{self as turn, json},
};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

/// What `read` makes of a file that holds `text`. It must make the same of the file as Windows
/// saves it.
fn read_file(text: &str, read: impl Fn(PathBuf) -> Result<String, String>) {
    let path = env::temp_dir().join(format!("cantus-fuzz-{}", process::id()));
    let read = |text: &str| {
        fs::write(&path, text).unwrap();
        read(path.clone()).ok()
    };
    if let Some(plain) = read(text).filter(|_| !text.contains(['\r', '\u{feff}'])) {
        assert_eq!(Some(plain), read(&format!("\u{feff}{}", text.replace('\n', "\r\n"))));
    }
    fs::remove_file(&path).unwrap();
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    local::fuzz_bytes(bytes);
    RUNTIME.block_on(web::fuzz(bytes));
    let text = &*String::from_utf8_lossy(bytes);
    agent_file::fuzz(text);
    RUNTIME.block_on(answers::fuzz(text));
    cases::fuzz(text);
    documents::fuzz(text);
    keywords::fuzz(text);
    local::fuzz(text);
    mcp::fuzz(text);
    providers::fuzz(text);
});
