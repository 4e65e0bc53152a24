//! Numbers and truth values. A number keeps its digits, and only loses what JSON does not allow.

use edgebus_record::{digits_end, push_bytes};

use crate::Cell;

/// What logs and database dumps write for no value.
pub fn is_placeholder(text: &[u8]) -> bool {
    matches!(text, b"-" | b"\\N") || text.eq_ignore_ascii_case(b"null")
}

/// Gives `None`, and leaves `out` in no certain state, if the cell is no such number.
#[inline(always)]
pub fn push_number(out: &mut Vec<u8>, line: &[u8], cell: Cell, is_whole: bool) -> Option<()> {
    let text = &line[..cell.end];
    let sign = *text.get(cell.start)?;
    let mut start = cell.start + usize::from(sign == b'-' || sign == b'+');
    let point = digits_end(line, start).min(cell.end);
    let fraction_end = if text.get(point) == Some(&b'.') { digits_end(line, point + 1).min(cell.end) } else { point };
    let has_fraction = fraction_end > point + 1;
    if point == start && !has_fraction {
        return None;
    }
    if sign == b'-' {
        out.push(b'-');
    }
    if point == start {
        out.push(b'0');
    }
    while start + 1 < point && text[start] == b'0' {
        start += 1;
    }
    push_bytes(out, line, start..if has_fraction && !is_whole { fraction_end } else { point });
    match &text[fraction_end..] {
        // In 5.000 the point may well separate thousands.
        [] if is_whole => matches!(&text[point..], b"" | b"." | b".0" | b".00").then_some(()),
        [] => Some(()),
        [b'e' | b'E', b'+' | b'-', digits @ ..] | [b'e' | b'E', digits @ ..] if !is_whole => {
            out.extend_from_slice(&text[fraction_end..]);
            (!digits.is_empty() && digits.iter().all(u8::is_ascii_digit)).then_some(())
        }
        _ => None,
    }
}

#[cold]
pub fn number_fault(text: &[u8], is_whole: bool) -> &'static str {
    let is_made_of = |marks: &[u8]| {
        text.iter().any(u8::is_ascii_digit) && text.iter().all(|byte| byte.is_ascii_digit() || marks.contains(byte))
    };
    let unsigned = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    if ["nan", "inf", "infinity"].iter().any(|word| unsigned.eq_ignore_ascii_case(word.as_bytes())) {
        "is NaN or infinite, which JSON cannot hold"
    } else if is_made_of(b"+-.,") && text.contains(&b',') {
        "has a comma, which can mark thousands or decimals; write numbers like 1234.5, or make the column a string"
    } else if is_whole && push_number(&mut Vec::new(), text, 0..text.len(), false).is_some() {
        "is an int but has a fraction or an exponent; write out the whole number, or make the column a float"
    } else if is_whole {
        "is not an int"
    } else {
        "is not a float"
    }
}

#[inline]
pub fn truth(text: &[u8]) -> Option<bool> {
    // The usual spellings need no loop.
    match text {
        b"true" => return Some(true),
        b"false" => return Some(false),
        _ => {}
    }
    let is = |word: &[u8]| text.eq_ignore_ascii_case(word);
    match text.first()?.to_ascii_lowercase() {
        b't' | b'y' | b'1' if text.len() == 1 || is(b"true") || is(b"yes") => Some(true),
        b'f' | b'n' | b'0' if text.len() == 1 || is(b"false") || is(b"no") => Some(false),
        _ => None,
    }
}
