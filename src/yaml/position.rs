//! Converts byte offsets to lines and columns.

/// A 1-based line and column. The column is counted in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// A forward-only cursor, which computes any number of positions in one pass over the text.
pub struct PositionCursor<'a> {
    text: &'a [u8],
    offset: usize,
    position: Position,
}

impl<'a> PositionCursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), offset: 0, position: Position { line: 1, column: 1 } }
    }

    /// Returns the position of `offset`, which must not be less than the previous offset.
    pub fn advance_to_offset(&mut self, offset: usize) -> Position {
        let (mut line_start, end) = (self.offset, offset.clamp(self.offset, self.text.len()));
        for break_offset in memchr::memchr2_iter(b'\n', b'\r', &self.text[self.offset..end])
            .map(|break_offset| self.offset + break_offset)
        {
            if !self.text[break_offset..].starts_with(b"\r\n") {
                self.position = Position { line: self.position.line + 1, column: 1 };
                line_start = break_offset + 1;
            }
        }
        let is_continuation = |byte: u8| byte & 0xc0 == 0x80;
        self.position.column +=
            self.text[line_start..end].iter().filter(|byte| !is_continuation(**byte)).count();
        self.offset = end;
        self.position
    }
}
