//! Fits the files of a request to what a model takes.

use std::sync::Arc;

use super::{ModelError, ModelErrorKind, Request};
use crate::{Attachment, Part};

impl Request {
    /// This request with only the images and attachments that a model `takes`, which is asked with
    /// each one's media type and whether it is at a URL. A [`Model`](super::Model) calls this first.
    ///
    /// A text file that is not taken becomes text. Any other file of an earlier message becomes a
    /// note that says so, and so does not spoil the conversation.
    ///
    /// # Errors
    /// [`Unsupported`](ModelErrorKind::Unsupported), if the last message has such a file.
    pub fn keep_files(mut self, takes: impl Fn(&str, bool) -> bool) -> Result<Self, ModelError> {
        let count = self.messages.len();
        for at in 0..count {
            if !needs_fitting(&self.messages[at].parts, &takes) {
                continue;
            }
            let left_out = fit(&mut Arc::make_mut(&mut self.messages)[at].parts, &takes);
            match left_out.first() {
                Some(file) if at + 1 == count => {
                    return Err(ModelError::new(ModelErrorKind::Unsupported, refusal(file)));
                }
                Some(file) => tracing::warn!(%file, "the model is not sent an earlier file"),
                None => {}
            }
        }
        Ok(self)
    }
}

fn needs_fitting(parts: &[Part], takes: &impl Fn(&str, bool) -> bool) -> bool {
    parts.iter().any(|part| match part {
        Part::Image(image) => {
            !(image.media_type.starts_with("image/") && takes(&image.media_type, false))
        }
        Part::Attachment(file) => !takes(&file.media_type, file.url().is_some()),
        Part::Result(result) => needs_fitting(&result.parts, takes),
        Part::Text(_) | Part::Json(_) | Part::Call(_) | Part::Opaque(_) | Part::Recalled(_) => {
            false
        }
    })
}

/// Gives the files that it had to leave out.
fn fit(parts: &mut [Part], takes: &impl Fn(&str, bool) -> bool) -> Vec<Attachment> {
    let mut left_out = Vec::new();
    for part in parts {
        if let Part::Image(image) = part {
            // Programs that predate attachments pass a PDF as an image.
            *part = Attachment::from_base64(&image.media_type, &*image.base64).into();
        }
        if let Part::Result(result) = part {
            left_out.extend(fit(&mut result.parts, takes));
        } else if let Part::Attachment(file) = part
            && !takes(&file.media_type, file.url().is_some())
        {
            *part = Part::Text(match file.text() {
                Some(text) => format!("\n<file>\n{file}:\n{text}\n</file>\n"),
                None => {
                    left_out.push(file.clone());
                    format!("\n[Attached here was {file}, which cannot be shown to you.]\n")
                }
            });
        }
    }
    left_out
}

fn refusal(file: &Attachment) -> String {
    match file.base64() {
        Some(_) if file.is_text() => format!("{file} is not UTF-8"),
        Some(_) if file.media_type.starts_with("image/") => {
            format!("the model does not take images such as {file}")
        }
        _ => format!("the model does not take {file}"),
    }
}
