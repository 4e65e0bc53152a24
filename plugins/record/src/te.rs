//! The shape of a ThinkingData (TE) record: a few fixed keys at the top level, and all else under
//! `properties`. A flat record has no `properties`; the `receiver` sink gives it that shape.

use crate::{members, text};

/// A key that TE reads at the top level.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TopKey {
    Type,
    Time,
    AccountId,
    DistinctId,
    EventName,
    EventId,
    FirstCheckId,
    Uuid,
    Ip,
    AppId,
    TransactionProperty,
    ImportToolId,
    Properties,
}

impl TopKey {
    pub const COUNT: usize = TopKey::Properties as usize + 1;

    #[inline(always)]
    pub fn of(key: &[u8]) -> Option<TopKey> {
        // Comparing arrays of a known length compiles to a few word compares, and no call.
        #[inline(always)]
        fn is<const N: usize>(key: &[u8], name: &[u8; N]) -> bool {
            <&[u8; N]>::try_from(key).is_ok_and(|key| key == name)
        }
        Some(match key.len() {
            3 if is(key, b"#ip") => TopKey::Ip,
            5 if is(key, b"#type") => TopKey::Type,
            5 if is(key, b"#time") => TopKey::Time,
            5 if is(key, b"#uuid") => TopKey::Uuid,
            7 if is(key, b"#app_id") => TopKey::AppId,
            9 if is(key, b"#event_id") => TopKey::EventId,
            10 if is(key, b"properties") => TopKey::Properties,
            11 if is(key, b"#account_id") => TopKey::AccountId,
            11 if is(key, b"#event_name") => TopKey::EventName,
            12 if is(key, b"#distinct_id") => TopKey::DistinctId,
            15 if is(key, b"#first_check_id") => TopKey::FirstCheckId,
            15 if is(key, b"#import_tool_id") => TopKey::ImportToolId,
            21 if is(key, b"#transaction_property") => TopKey::TransactionProperty,
            _ => return None,
        })
    }
}

/// What a record's `#type` asks TE to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// `track`
    Track,
    /// `track_update`, `track_overwrite`
    ChangeEvent,
    /// `user_set`, `user_setOnce`
    SetUser,
    /// The other `user_*` types, where each property is an instruction: add to it, or unset it.
    ChangeUser,
}

impl Operation {
    #[inline]
    pub fn of(name: &[u8]) -> Option<Operation> {
        Some(match name {
            b"track" => Operation::Track,
            b"track_update" | b"track_overwrite" => Operation::ChangeEvent,
            b"user_set" | b"user_setOnce" => Operation::SetUser,
            b"user_add" | b"user_unset" | b"user_append" | b"user_uniq_append" | b"user_del" => Operation::ChangeUser,
            _ => return None,
        })
    }
}

/// TE applies user operations and event updates as they arrive, and keeps the first of two events
/// with one `#first_check_id`.
#[inline]
pub fn is_order_sensitive(operation: Option<Operation>, has_first_check_id: bool) -> bool {
    has_first_check_id || !matches!(operation, None | Some(Operation::Track))
}

/// [`is_order_sensitive`] for a record whose fields have not been looked at.
pub fn order_matters(record: &[u8]) -> bool {
    members(record).flatten().any(|member| match TopKey::of(&member.key()) {
        Some(TopKey::Type) => is_order_sensitive(text(member.value()).and_then(|name| Operation::of(&name)), false),
        key => is_order_sensitive(None, key == Some(TopKey::FirstCheckId)),
    })
}
