//! Images and attachments, and which of them a server takes.

use cantus_core::{Message, Part};

/// The start of a media type, and how a server takes files of that type.
pub(crate) type FileKind = (&'static str, Delivery);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Delivery {
    Bytes,
    Url,
    Either,
}

pub(crate) const PDF: &str = "application/pdf";

pub(crate) fn takes(kinds: &[FileKind], media_type: &str, is_url: bool) -> bool {
    let refused = if is_url { Delivery::Bytes } else { Delivery::Url };
    kinds.iter().any(|(start, delivery)| media_type.starts_with(start) && *delivery != refused)
}

#[derive(Clone, Copy)]
pub(crate) struct File<'a> {
    pub(crate) media_type: &'a str,
    pub(crate) name: Option<&'a str>,
    pub(crate) source: Source<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Base64(&'a str),
    Url(&'a str),
}

impl<'a> File<'a> {
    pub(crate) fn of(part: &'a Part) -> Option<Self> {
        if let Part::Image(image) = part {
            let source = Source::Base64(&image.base64);
            return Some(Self { media_type: &image.media_type, name: None, source });
        }
        let Part::Attachment(file) = part else { return None };
        let source = file.base64().map(Source::Base64).or(file.url().map(Source::Url))?;
        Some(Self { media_type: &file.media_type, name: file.name.as_deref(), source })
    }

    pub(crate) fn all_in(parts: &'a [Part]) -> impl Iterator<Item = Self> {
        parts.iter().filter_map(Self::of)
    }

    pub(crate) fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }

    /// Its own URL, or a `data:` URL of its bytes.
    pub(crate) fn url(&self) -> String {
        match self.source {
            Source::Base64(data) => format!("data:{};base64,{data}", self.media_type),
            Source::Url(url) => url.to_owned(),
        }
    }

    /// OpenAI refuses a PDF that has no name.
    pub(crate) fn pdf_name(&self) -> &str {
        self.name.unwrap_or("document.pdf")
    }
}

pub(crate) fn has_file(message: &Message) -> bool {
    let in_results = message.results().flat_map(|result| File::all_in(&result.parts));
    File::all_in(&message.parts).chain(in_results).next().is_some()
}
