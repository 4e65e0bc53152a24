//! The examples in `docs/`, so that tests run what readers copy.

use std::path::Path;

/// The fenced block of `language` with this index on `page`, with each text replaced by its stand-in.
#[track_caller]
pub fn example(page: &str, language: &str, index: usize, stand_ins: &[(&str, &str)]) -> String {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(page)).unwrap();
    let block = text.split(&format!("```{language}\n")).nth(index + 1).and_then(|rest| rest.split_once("```"));
    stand_ins.iter().fold(block.expect("the page has no such example").0.to_owned(), |block, (text, stand_in)| {
        assert!(block.contains(text), "the example in {page} has no {text}");
        block.replace(text, stand_in)
    })
}
