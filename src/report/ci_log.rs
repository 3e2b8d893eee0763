//! Escapes `##[` in all output, because a GitHub Actions runner executes `##[command]` anywhere in a line.

use std::io::{self, Write};

/// Escapes `##[` in human-readable `text`. The length is preserved, so that underlines stay aligned.
pub fn escape_workflow_commands(text: &str) -> String {
    text.replace("##[", "#\\[")
}

/// A writer that replaces the `[` of `##[` with the equivalent JSON or XML escape sequence.
pub struct EscapingWriter<W> {
    writer: W,
    escaped_bracket: &'static str,
    /// The last two bytes written, because `##[` can span several `write` calls.
    last_bytes: [u8; 2],
}

impl<W> EscapingWriter<W> {
    pub fn new_json(writer: W) -> Self {
        Self { writer, escaped_bracket: r"\u005b", last_bytes: [0; 2] }
    }

    pub fn new_xml(writer: W) -> Self {
        Self { writer, escaped_bracket: "&#91;", last_bytes: [0; 2] }
    }
}

impl<W: Write> Write for EscapingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.starts_with(b"[") && self.last_bytes == *b"##" {
            self.last_bytes = [0; 2];
            return self.writer.write_all(self.escaped_bracket.as_bytes()).map(|()| 1);
        }
        let chunk_length =
            bytes.get(1..).and_then(|rest| memchr::memchr(b'[', rest)).map_or(bytes.len(), |index| index + 1);
        let written_count = self.writer.write(&bytes[..chunk_length])?;
        for &byte in &bytes[written_count.saturating_sub(2)..written_count] {
            self.last_bytes = [self.last_bytes[1], byte];
        }
        Ok(written_count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_command_split_across_writes() {
        for chunk_size in 1..=12 {
            let mut writer = EscapingWriter::new_xml(Vec::new());
            b"[#[###[[##a[".chunks(chunk_size).for_each(|chunk| writer.write_all(chunk).unwrap());
            assert_eq!(writer.writer, b"[#[###&#91;[##a[");
        }
    }
}
