//! The rules for which TE rejects a whole record. The `#time` window and single properties depend
//! on the project's settings and history, so they are left to the receiver.

use edgebus_record::te::{Operation, TopKey, is_order_sensitive};
use edgebus_record::{Stops, text};
use edgebus_sdk::Order;

use crate::shape::Fields;

const TYPE_RULE: &str = "must be a track or user_ type (LABELS or the labels enricher can add one; for records that \
                         are no TE events, set TE_FORMAT=false or te_format = false)";
const ID_CHARS_MAX: usize = 128;
const EVENT_NAME_BYTES_MAX: usize = 50;

#[inline]
pub fn check(fields: &Fields<'_>) -> Result<(), String> {
    let Some(operation) = fields.operation else {
        return broken(fields, "#type", TopKey::Type, TYPE_RULE);
    };
    if !is_text_that(is_time, fields, TopKey::Time) {
        return broken(
            fields,
            "#time",
            TopKey::Time,
            "must be a string like 2026-03-14 09:00:00 or 2026-03-14 09:00:00.250",
        );
    }
    if fields.get(TopKey::AccountId).is_none() && fields.get(TopKey::DistinctId).is_none() {
        return Err("breaks TE's rules: it has neither #account_id nor #distinct_id".to_owned());
    }
    for (name, key) in [("#account_id", TopKey::AccountId), ("#distinct_id", TopKey::DistinctId)] {
        if fields.get(key).is_some_and(|id| id.len() > ID_CHARS_MAX && chars(id) > ID_CHARS_MAX) {
            return broken(fields, name, key, "must have at most 128 characters");
        }
    }
    let is_event = matches!(operation, Operation::Track | Operation::ChangeEvent);
    if is_event && !is_text_that(is_event_name, fields, TopKey::EventName) {
        let rule = "must be a letter followed by at most 49 letters, digits and underscores";
        return broken(fields, "#event_name", TopKey::EventName, rule);
    }
    if operation == Operation::ChangeEvent && fields.get(TopKey::EventId).is_none() {
        return broken(fields, "#event_id", TopKey::EventId, "must name the event to change");
    }
    Ok(())
}

#[inline]
pub fn order(fields: &Fields<'_>) -> Order {
    let is_checked = fields.get(TopKey::FirstCheckId).is_some();
    if is_order_sensitive(fields.operation, is_checked) { Order::Matters } else { Order::Free }
}

#[cold]
fn broken(fields: &Fields<'_>, name: &str, key: TopKey, rule: &str) -> Result<(), String> {
    // The value itself is in the dead letter; the reason also goes to the log.
    let state = if fields.get(key).is_some() { "is not valid" } else { "is missing" };
    Err(format!("breaks TE's rules: {name} {state}; it {rule}"))
}

fn chars(value: &[u8]) -> usize {
    text(value).map_or(value.len(), |text| String::from_utf8_lossy(&text).chars().count())
}

/// `test` gets bytes that start with the text, and its length. No text that passes has a backslash, so
/// escapes are looked for only after a failure.
#[inline(always)]
fn is_text_that(test: impl Fn(&[u8], usize) -> bool, fields: &Fields<'_>, key: TopKey) -> bool {
    let Some(value @ [b'"', written @ .., _]) = fields.get(key) else { return false };
    test(&fields.rest_from(key)[1..], written.len()) || text(value).is_some_and(|text| test(&text, text.len()))
}

#[inline(always)]
fn is_time(bytes: &[u8], length: usize) -> bool {
    let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, b' ', h1, h2, b':', i1, i2, b':', s1, s2, ref fraction @ ..] =
        bytes[..length]
    else {
        return false;
    };
    let within = |tens, ones, lowest: &[u8; 2], highest: &[u8; 2]| {
        (u16::from_be_bytes(*lowest)..=u16::from_be_bytes(*highest)).contains(&u16::from_be_bytes([tens, ones]))
            && ones.is_ascii_digit()
    };
    within(y1, y2, b"00", b"99")
        && within(y3, y4, b"00", b"99")
        && within(m1, m2, b"01", b"12")
        && within(d1, d2, b"01", b"31")
        && within(h1, h2, b"00", b"23")
        && within(i1, i2, b"00", b"59")
        && within(s1, s2, b"00", b"60")
        && matches!(fraction, [] | [b'.', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'])
}

#[inline(always)]
fn is_event_name(bytes: &[u8], length: usize) -> bool {
    const NO_NAME: Stops = Stops::all_but(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz");
    bytes.first().is_some_and(u8::is_ascii_alphabetic)
        && length <= EVENT_NAME_BYTES_MAX
        && NO_NAME.find(bytes, 0) == length
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// A valid event with `changes` laid over it.
    fn event(changes: Value) -> Vec<u8> {
        let mut event =
            json!({"#type": "track", "#time": "2026-03-14 09:00:00", "#account_id": "a", "#event_name": "e"});
        event.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        event.to_string().into_bytes()
    }

    #[test]
    fn what_te_rejects_whole_is_set_aside_by_name() {
        let cases = [
            (json!({"#type": null}), "#type is missing"),
            (json!({"#type": "Track"}), "#type is not valid"),
            (json!({"#time": "2026-03-14T09:00:00Z"}), "#time is not valid"),
            (json!({"#time": "2026-13-14 09:00:00"}), "#time is not valid"),
            (json!({"#time": 1773478800}), "#time is not valid"),
            (json!({"#account_id": ""}), "neither #account_id nor #distinct_id"),
            (json!({"#distinct_id": "x".repeat(129)}), "#distinct_id is not valid"),
            (json!({"#event_name": "1st"}), "#event_name is not valid"),
            (json!({"#event_name": "a-b"}), "#event_name is not valid"),
            (json!({"#event_name": "a".repeat(51)}), "#event_name is not valid"),
            (json!({"#type": "track_update"}), "#event_id is missing"),
        ];
        for (changes, expected) in cases {
            let reason = check(&Fields::of(&event(changes)).unwrap()).unwrap_err();
            assert!(reason.contains(expected), "{reason}");
        }
    }

    #[test]
    fn what_only_the_receiver_can_judge_passes() {
        for changes in [
            json!({"#time": "1999-01-01 00:00:00.000"}),
            json!({"#account_id": 17}),
            json!({"#account_id": "深".repeat(128)}),
            json!({"#account_id": null, "#distinct_id": "d"}),
            json!({"#event_name": "a".repeat(50)}),
            json!({"#type": "user_del", "#event_name": null}),
            json!({"#uuid": "not a uuid", "stray": 1, "properties": {"bad name!": 1e300}}),
        ] {
            assert_eq!(check(&Fields::of(&event(changes)).unwrap()), Ok(()));
        }
    }

    #[test]
    fn only_plain_events_may_be_reordered() {
        let order = |changes| order(&Fields::of(&event(changes)).unwrap());
        assert_eq!(order(json!({})), Order::Free);
        assert_eq!(order(json!({"#type": "user_set"})), Order::Matters);
        assert_eq!(order(json!({"#type": "track_overwrite"})), Order::Matters);
        assert_eq!(order(json!({"#first_check_id": "device"})), Order::Matters);
    }
}
