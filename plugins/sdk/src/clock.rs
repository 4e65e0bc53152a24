//! The time, and the rules of time zones.

/// A stretch of time in which a zone keeps one offset.
#[derive(Clone, Debug, PartialEq)]
pub struct ZoneSpan {
    /// Seconds since 1970 UTC.
    pub seconds: std::ops::Range<i64>,
    /// What is added to UTC to give the zone's time.
    pub offset_seconds: i32,
}

/// Microseconds since 1970 UTC. In a unit test, [`crate::testing::set_now_us`] fixes it.
pub fn now_us() -> i64 {
    #[cfg(target_arch = "wasm32")]
    return crate::bindings::clock::now_us();
    #[cfg(not(target_arch = "wasm32"))]
    crate::testing::NOW_US.get().unwrap_or_else(edgebus_zones::now_us)
}

/// The IANA name of the machine's own zone, if it has one.
pub fn machine_zone() -> Option<String> {
    #[cfg(target_arch = "wasm32")]
    return crate::bindings::clock::machine_zone();
    #[cfg(not(target_arch = "wasm32"))]
    edgebus_zones::machine_zone()
}

/// `zone` is an IANA name, or empty for the machine's own. Each call crosses to the host, so keep
/// the result and ask again only for a time outside it.
pub fn zone_span_at(zone: &str, unix_seconds: i64) -> Result<ZoneSpan, String> {
    #[cfg(target_arch = "wasm32")]
    let span = crate::bindings::clock::zone_span_at(zone, unix_seconds)?;
    #[cfg(not(target_arch = "wasm32"))]
    let span = edgebus_zones::span_at(zone, unix_seconds)?;
    Ok(ZoneSpan { seconds: span.start..span.end, offset_seconds: span.offset_seconds })
}
