use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::settings;

/// A smaller job is over too soon to need a progress bar.
const MIN_BYTES_FOR_BAR: u64 = 10_000_000;

/// A bar on stderr for a long job on a model's bytes, or one line where stderr is no terminal.
/// Dropping it clears the bar.
#[derive(Debug)]
pub struct Progress(ProgressBar);

impl Progress {
    /// Starts a job of `total` bytes.
    pub fn new(job: String, total: u64) -> Self {
        if total < MIN_BYTES_FOR_BAR || settings::flag("HF_HUB_DISABLE_PROGRESS_BARS") {
            return Self(ProgressBar::hidden());
        }
        let template = "{msg} [{wide_bar}] {decimal_bytes}/{decimal_total_bytes} {eta}";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::new(total).with_style(style.progress_chars("=> "));
        if bar.is_hidden() {
            // The job goes on even if stderr is closed.
            let _ = writeln!(io::stderr(), "{job} ({} MB)", total / 1_000_000);
        }
        Self(bar.with_message(job).with_finish(ProgressFinish::AndClear))
    }

    /// Counts `bytes` more as done.
    pub fn advance(&self, bytes: u64) {
        self.0.inc(bytes);
    }
}
