//! The hand-written scanners must agree with `serde_json`.

use std::collections::BTreeMap;

use edgebus_record::{KeySearch, check, members, text};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use serde_json::value::RawValue;

const TEXT: &str = r#"[a-c"\\{}\[\],: \n\x00é深😀]{0,40}"#;

fn object() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        TEXT.prop_map(Value::from),
    ];
    let map = |inner| prop::collection::btree_map(TEXT, inner, 0..5).prop_map(Value::from_iter);
    let value = leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from), map(inner)]
    });
    map(value.boxed())
}

fn record() -> impl Strategy<Value = String> {
    (object(), any::<bool>()).prop_map(
        |(value, pretty)| {
            if pretty { format!(" {value:#}\r") } else { value.to_string() }
        },
    )
}

fn serde_accepts(bytes: &[u8]) -> bool {
    serde_json::from_slice::<&RawValue>(bytes).is_ok_and(|value| value.get().starts_with('{'))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn members_are_those_of_the_object(record in record()) {
        prop_assert_eq!(check(record.as_bytes()), Ok(()));
        let expected: BTreeMap<String, &RawValue> = serde_json::from_str(&record).unwrap();
        let found: Vec<_> = members(record.as_bytes()).map(Result::unwrap).collect();
        prop_assert_eq!(found.len(), expected.len());
        for (member, (key, value)) in found.iter().zip(expected) {
            prop_assert_eq!(member.key(), key.as_bytes());
            prop_assert!(KeySearch::new(&key.to_ascii_uppercase()).may_be_in(record.as_bytes()));
            prop_assert_eq!(member.value(), value.get().as_bytes());
            let content = serde_json::from_str::<String>(value.get()).ok().map(String::into_bytes);
            prop_assert_eq!(text(member.value()).map(Vec::from), content);
        }
    }

    #[test]
    fn a_damaged_record_passes_only_if_serde_json_passes_it(
        record in record(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>(), 0..4), 12),
    ) {
        for (place, byte, edit) in edits {
            let mut bytes = record.clone().into_bytes();
            let at = place.index(bytes.len());
            match edit {
                0 => bytes[at] = byte,
                1 => bytes.insert(at, br#"{}[]",:\-+.eE0u "#[usize::from(byte) % 16]),
                2 => drop(bytes.remove(at)),
                _ => bytes.truncate(at),
            }
            prop_assert_eq!(check(&bytes).is_ok(), serde_accepts(&bytes), "{}", bytes.escape_ascii());
            let walked = members(&bytes).all(|member| member.is_ok_and(|member| member.key().len() < bytes.len()));
            prop_assert!(walked || !serde_accepts(&bytes));
        }
    }
}

#[test]
fn a_key_is_ruled_out_only_where_no_spelling_of_it_stands() {
    let record = |key: &str| format!(r#"{{"sites":"size","a":"\u6df1 site","b":{{"{key}":1}}}}"#);
    assert!(!KeySearch::new("site").may_be_in(record("other").as_bytes()));
    assert!(["site", "SiTe", r"si\u0074e"].iter().all(|key| KeySearch::new("site").may_be_in(record(key).as_bytes())));
}

#[test]
fn every_short_byte_sequence_is_judged_as_std_judges_utf8() {
    let edges = [0x41, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0];
    for lead in 0x80..=0xff {
        for rest in 0..edges.len().pow(3) {
            let content = [lead, edges[rest % 9], edges[rest / 9 % 9], edges[rest / 81]];
            let record = [b"{\"k\":\"", &content[..], b"\"}"].concat();
            assert_eq!(check(&record).is_ok(), str::from_utf8(&content).is_ok(), "{content:x?}");
        }
    }
}

#[test]
fn every_short_row_of_tokens_is_judged_as_serde_json_judges_it_across_the_edge_of_a_block() {
    let tokens = ["{", "}", "[", "]", ",", ":", " ", "\"k\"", "0", "1", "-", ".", "e", "null", "\"", "\\"];
    for number in 0..tokens.len().pow(5) {
        let row: String = (0..5).map(|place| tokens[number >> (4 * place) & 15]).collect();
        let padding = "x".repeat(45 + number % 13);
        for record in [format!(r#"{{"{padding}":{row}}}"#), format!(r#"{{"{padding}":0,{row}}}"#)] {
            assert_eq!(check(record.as_bytes()).is_ok(), serde_accepts(record.as_bytes()), "{record}");
        }
    }
}

#[test]
fn a_key_is_found_at_every_place() {
    for (before, after) in (0..150).flat_map(|before| (0..80).map(move |after| (before, after))) {
        for key in ["a_long_name_for_a_label", r"a_long_name_for_a_labe\u006c"] {
            let record = format!(r#"{{"":"{}","{key}":"{}"}}"#, "x".repeat(before), "x".repeat(after));
            assert!(KeySearch::new("a_long_name_for_a_label").may_be_in(record.as_bytes()), "{record}");
        }
    }
}

#[test]
fn every_escape_is_judged_as_serde_json_judges_it() {
    for (byte, padding) in (0..=0x7f).flat_map(|byte| (50..60).map(move |padding| (char::from(byte), padding))) {
        for escape in [format!("{byte}"), format!("u{byte}000"), format!("uaF9{byte}"), format!("{byte}0000")] {
            let record = format!(r#"{{"{}":"\{escape}"}}"#, "x".repeat(padding));
            assert_eq!(check(record.as_bytes()).is_ok(), serde_accepts(record.as_bytes()), "{record:?}");
        }
    }
}
