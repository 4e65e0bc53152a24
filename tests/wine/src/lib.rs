//! Rust's standard library gets its randomness from `bcryptprimitives.dll`, which Wine 8 lacks.
//! The tests put this in its place.
#![cfg(windows)]

#[link(name = "advapi32")]
unsafe extern "system" {
    #[link_name = "SystemFunction036"]
    fn RtlGenRandom(buffer: *mut u8, length: u32) -> u8;
}

/// # Safety
/// `buffer` must have room for `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn ProcessPrng(buffer: *mut u8, length: usize) -> i32 {
    // SAFETY: the caller vouches for the buffer.
    u32::try_from(length).map_or(0, |length| unsafe { RtlGenRandom(buffer, length) }.into())
}
