//! Keeps keys out of errors, since servers repeat them in their messages.

use std::{borrow::Cow, cmp::Reverse};

use percent_encoding::percent_decode_str;

/// Anything shorter is a placeholder, and hiding it would garble the message.
const MIN_SECRET_BYTES: usize = 4;

/// `text` without any of `secrets`, as they are or percent-decoded.
pub fn hide_secrets<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let both = |secret| [Cow::Borrowed(secret), percent_decode_str(secret).decode_utf8_lossy()];
    let mut forms = Vec::from_iter(secrets.into_iter().flat_map(both));
    forms.retain(|form| form.len() >= MIN_SECRET_BYTES);
    // Longest first, as one may hold another.
    forms.sort_by_key(|form| Reverse(form.len()));
    forms.iter().fold(text.to_owned(), |text, form| text.replace(&**form, "[redacted]"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_form_is_hidden_whole() {
        let hidden = super::hide_secrets("x p@ssword p%40ssword", ["x", "word", "p%40ssword"]);
        assert_eq!(hidden, "x [redacted] [redacted]");
    }
}
