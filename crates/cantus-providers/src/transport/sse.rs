//! Server-sent events, parsed as bytes so that a chunk may end anywhere, even inside a character.

use std::mem::take;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Event {
    pub(super) name: Vec<u8>,
    pub(super) data: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Events {
    line: Vec<u8>,
    /// Whether the last line ended in CR, which makes an LF that follows part of its ending.
    after_cr: bool,
    event: Event,
    count: usize,
    stray: Vec<u8>,
}

impl Events {
    /// The events that `bytes` completes.
    pub(super) fn push(&mut self, bytes: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        for &byte in bytes {
            match byte {
                b'\n' if self.after_cr => {}
                b'\n' | b'\r' => events.extend(self.end_line()),
                _ => self.line.push(byte),
            }
            self.after_cr = byte == b'\r';
        }
        events
    }

    /// The event that the end of the stream leaves open.
    pub(super) fn end(&mut self) -> Option<Event> {
        self.end_line().or_else(|| self.end_line())
    }

    /// The lines that belong to no event: a whole answer, or Gemini's late error.
    pub(super) fn stray(&self) -> &[u8] {
        self.stray.trim_ascii()
    }

    pub(super) fn were_none(&self) -> bool {
        self.count == 0
    }

    fn end_line(&mut self) -> Option<Event> {
        let line = take(&mut self.line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if line.is_empty() {
            let event = take(&mut self.event);
            let has_data = !event.data.trim_ascii().is_empty();
            self.count += usize::from(has_data);
            return has_data.then_some(event);
        }
        let mut halves = line.splitn(2, |&byte| byte == b':');
        let (field, value) = (halves.next()?, halves.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            b"data" if self.event.data.is_empty() => self.event.data = value.to_vec(),
            b"data" => self.event.data.extend([b"\n", value].concat()),
            b"event" => self.event.name = value.to_vec(),
            b"" | b"id" | b"retry" => {}
            _ => self.stray.extend([line, b"\n"].concat()),
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cut_and_no_line_ending_changes_the_events() {
        let event = |name: &str, data: &str| Event { name: name.into(), data: data.into() };
        let expected = [event("note", "潮汐\n🌊"), event("", "last")];
        for ending in ["\n", "\r\n", "\r"] {
            let stream = "\u{feff}: hi\nevent: note\ndata: 潮汐\ndata:🌊\n\nid: 1\n\ndata: last";
            let stream = stream.replace('\n', ending).into_bytes();
            for cut in 0..=stream.len() {
                let mut events = Events::default();
                let mut seen = events.push(&stream[..cut]);
                seen.extend(events.push(&stream[cut..]));
                seen.extend(events.end());
                assert_eq!(seen, expected, "cut at {cut} with {ending:?}");
                assert!(events.stray().is_empty());
            }
        }
    }
}
