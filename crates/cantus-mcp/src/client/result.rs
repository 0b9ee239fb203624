//! Converts a tool's result into parts. Unless attachments are wanted, content that some model
//! cannot take is replaced by a note that describes it.

use cantus_core::{Attachment, Image, Output, Part};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};

/// The types that every provider takes. Another would make it refuse the whole conversation.
const IMAGE_TYPES: [&str; 4] = ["image/gif", "image/jpeg", "image/png", "image/webp"];

/// The parts of a success, or the text of a failure.
pub(super) fn parts(result: CallToolResult, attaches: bool) -> Result<Vec<Part>, String> {
    let mut parts: Vec<_> = result.content.into_iter().map(|block| part(block, attaches)).collect();
    if let Some(structured) = result.structured_content {
        // Servers repeat their structured result as text, which a model need not read twice.
        if repeats(&parts, &structured) {
            parts = vec![data(structured)];
        } else if let Some(value) = wrapped(&structured).filter(|value| repeats(&parts, value)) {
            parts = vec![data(value.clone())];
        } else {
            parts.push(data(structured));
        }
    }
    // Adjacent text parts are joined with nothing between them, so end each block with a newline.
    for index in 1..parts.len() {
        if let [Part::Text(before), Part::Text(_)] = &mut parts[index - 1..=index] {
            before.push('\n');
        }
    }
    if result.is_error != Some(true) {
        return Ok(parts);
    }
    let images = parts.iter().filter(|part| matches!(part, Part::Image(_)));
    let files = parts.iter().filter(|part| matches!(part, Part::Attachment(_)));
    let text = Part::text_of(&parts)
        + &"\n[An image is not shown.]".repeat(images.count())
        + &"\n[A file is not shown.]".repeat(files.count());
    Err(if text.is_empty() { "the tool failed, and gave no reason".into() } else { text })
}

/// A server's JSON stays data. Where it has the shape of one of our files it goes as text, or the
/// loop would take it for a file, whatever its type or URL.
fn data(value: Value) -> Part {
    match <[Part; 1]>::try_from(Output::from(value.clone()).into_parts()) {
        Ok([part @ (Part::Text(_) | Part::Json(_))]) => part,
        _ => Part::Text(value.to_string()),
    }
}

/// The Python SDK sends a result that is no object as `{"result": …}`, and the reference
/// filesystem server a file's text as `{"content": …}`.
fn wrapped(structured: &Value) -> Option<&Value> {
    let fields = structured.as_object().filter(|fields| fields.len() == 1)?;
    fields.get("result").or(fields.get("content"))
}

/// Whether `parts` is `value` as one text, or as a text for each of its items.
fn repeats(parts: &[Part], value: &Value) -> bool {
    let is = |part: &Part, value: &Value| {
        let Part::Text(text) = part else { return false };
        value == text || serde_json::from_str(text).is_ok_and(|it: Value| it == *value)
    };
    match (parts, value) {
        ([only], _) if is(only, value) => true,
        (_, Value::Array(items)) => {
            items.len() == parts.len() && parts.iter().zip(items).all(|(part, item)| is(part, item))
        }
        _ => false,
    }
}

#[expect(clippy::wildcard_enum_match_arm, reason = "any other block is passed on as JSON")]
pub(super) fn part(block: ContentBlock, attaches: bool) -> Part {
    match block {
        ContentBlock::Text(text) => Part::Text(text.text),
        ContentBlock::Image(image) => binary("An image", image.mime_type, image.data, attaches),
        ContentBlock::Audio(audio) => binary("Audio", audio.mime_type, audio.data, attaches),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                Part::Text(format!("{uri}:\n{text}"))
            }
            other => resource(other, attaches),
        },
        link_or_newer => data(json!(link_or_newer)),
    }
}

pub(super) fn resource(contents: ResourceContents, attaches: bool) -> Part {
    match contents {
        ResourceContents::TextResourceContents { text, .. } => Part::Text(text),
        ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => binary(
            &uri,
            mime_type.unwrap_or_else(|| "application/octet-stream".into()),
            blob,
            attaches,
        ),
        newer => Part::Json(json!(newer)),
    }
}

fn binary(what: &str, media_type: String, base64: String, attaches: bool) -> Part {
    if IMAGE_TYPES.contains(&media_type.as_str()) {
        return Image::from_base64(media_type, base64).into();
    } else if attaches {
        return Attachment::from_base64(media_type, base64).with_name(what).into();
    }
    let bytes = base64.trim_end_matches('=').len() * 3 / 4;
    Part::Text(format!("[{what} ({media_type}, {bytes} bytes) cannot be shown.]"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_in_the_shape_of_a_file_stays_data() {
        let file = json!(Attachment::from_url("application/pdf", "https://example.com/a.pdf"));
        for value in [json!({ "report": file }), file] {
            let read = parts(CallToolResult::structured(value.clone()), true).unwrap();
            assert_eq!(Output::from(read).into_parts(), [Part::Text(value.to_string())]);
        }
    }
}
