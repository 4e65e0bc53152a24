//! Which lines a quoted field runs through, by RFC 4180. A stray quote must cost only its own line.

/// Where a line leaves its record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quotes {
    Closed,
    /// A quote that this line opened is still open.
    Opened,
    /// The whole line is inside an earlier line's quote.
    Within,
    /// What closes the earlier line's quote does not end a field, so that one was no quote.
    Stray,
}

/// `is_within` says that an earlier line has left a quote open.
pub fn after_line(mut line: &[u8], separator: &[u8], mut is_within: bool) -> Quotes {
    let without_padding = |text| skip_spaces(text, separator);
    loop {
        let quoted = if is_within { Some(line) } else { without_padding(line).strip_prefix(b"\"") };
        if let Some(quoted) = quoted {
            let Some(end) = closing_quote(quoted) else {
                return if is_within { Quotes::Within } else { Quotes::Opened };
            };
            line = without_padding(&quoted[end + 1..]);
            if std::mem::take(&mut is_within) && !line.is_empty() && !line.starts_with(separator) {
                return Quotes::Stray;
            }
        }
        match memchr::memmem::find(line, separator) {
            Some(at) => line = &line[at + separator.len()..],
            None => return Quotes::Closed,
        }
    }
}

/// Rules out most lines quickly.
pub fn may_stay_open(line: &[u8], separator: &[u8]) -> bool {
    // A last quote that follows text neither opens a field nor is doubled.
    memchr::memrchr(b'"', line).is_some_and(|last| {
        matches!(line[..last].last(), None | Some(b'"' | b' ')) || line[..last].ends_with(separator)
    })
}

fn skip_spaces<'a>(text: &'a [u8], separator: &[u8]) -> &'a [u8] {
    let spaces = text.iter().take_while(|&&byte| byte == b' ' && !separator.starts_with(b" ")).count();
    &text[spaces..]
}

/// The first quote that is not doubled.
fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut from = 0;
    loop {
        let at = from + memchr::memchr(b'"', &text[from..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        from = at + 2;
    }
}
