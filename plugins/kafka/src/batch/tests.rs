//! The interop tests hold both directions against Kafka's own code.

use super::*;
use crate::wire::Get;

const FORMATS: [Format; 2] = [Format::MessageSet, Format::Records(None)];
const LIMIT: usize = 200_000;

/// Gives each message to `visit`.
fn read(mut stored: &[u8], mut visit: impl FnMut(Stored<'_>)) -> Result<(), Fault> {
    while !stored.is_empty() {
        let offset = stored.i64().unwrap() + 1000;
        let mut batch = Batch::open(offset, stored.bytes().unwrap(), LIMIT)?;
        while let Some(message) = batch.next_message()? {
            visit(message);
        }
    }
    Ok(())
}

fn of_value(value: &[u8]) -> Message<'_> {
    Message { value: Some(value), ..Message::default() }
}

/// A batch of one record that has these bytes as its compressed part.
fn with_compressed(codec: Codec, compressed: &[u8]) -> Vec<u8> {
    let mut batch = [&write(&[of_value(b"")], Format::Records(None), codec, 0)[..61], compressed].concat();
    let (length, checksum) = (batch.len() as u32 - 12, BATCH_CRC.checksum(&batch[21..]));
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    batch[17..21].copy_from_slice(&checksum.to_be_bytes());
    batch
}

#[test]
fn what_is_written_is_read_back_although_the_whole_is_past_the_limit() {
    let mut random = fastrand::Rng::with_seed(1);
    let text: Vec<_> = (0..100_000).map(|_| random.u8(b'a'..b'e')).collect();
    for (format, codec) in FORMATS.into_iter().flat_map(|format| Codec::ALL.map(|codec| (format, codec))) {
        let has_headers = matches!(format, Format::Records(_));
        let message = |index: usize| Message {
            key: random.bool().then_some(&text[..index]),
            value: (index != 7).then_some(&text[..if index % 20 == 3 { 100_000 } else { random.usize(..300) }]),
            headers: Headers {
                id: (has_headers && random.bool()).then_some([index as u8; 16]),
                time_us: (has_headers && random.bool()).then_some(random.i64(..)),
            },
        };
        let messages: Vec<_> = (0..60).map(message).collect();
        let mut expected = (1000..).zip(&messages).map(|(offset, &message)| Stored { offset, time_ms: 5, message });
        read(&write(&messages, format, codec, 5), |found| assert_eq!(Some(found), expected.next())).unwrap();
        assert_eq!(expected.next(), None, "{format:?} {codec:?}");
    }
}

#[test]
fn a_message_past_the_limit_is_not_decompressed() {
    for codec in &Codec::ALL[1..] {
        let batch = write(&[of_value(&[0; LIMIT + 1])], Format::Records(None), *codec, 0);
        assert_eq!(read(&batch, |_| {}), Err(Fault::TooLarge("a message")), "{codec:?}");
    }
}

#[test]
fn snappy_may_be_one_bare_block() {
    let of_length = |length| {
        let records = &write(&[of_value(&vec![7; length])], Format::Records(None), Codec::None, 0)[61..];
        let batch = with_compressed(Codec::Snappy, &snap::raw::Encoder::new().compress_vec(records).unwrap());
        let mut found = 0;
        read(&batch, |stored| found = stored.message.value.unwrap().len()).map(|()| found)
    };
    assert_eq!(of_length(50), Ok(50));
    assert_eq!(of_length(LIMIT), Err(Fault::TooLarge("a snappy block")));
}

#[test]
fn a_wide_zstd_window_counts_only_as_far_as_it_is_used() {
    let with_wide_window = |length| {
        let mut frame = write(&[of_value(&vec![7; length])], Format::Records(None), Codec::Zstd, 0).split_off(61);
        // The window's descriptor, set to 128 MiB.
        frame[5] = 17 << 3;
        read(&with_compressed(Codec::Zstd, &frame), |_| {})
    };
    assert_eq!(with_wide_window(50), Ok(()));
    assert_eq!(with_wide_window(3 * LIMIT), Err(Fault::TooLarge("a zstd window")));
}

#[test]
fn a_changed_byte_is_noticed() {
    for format in FORMATS {
        let mut batch = write(&[of_value(b"some text")], format, Codec::None, 0);
        *batch.last_mut().unwrap() ^= 1;
        assert_eq!(read(&batch, |_| {}), Err(Fault::Damaged("its checksum is wrong")));
    }
}

#[test]
fn damage_under_a_right_checksum_is_an_error_and_no_panic() {
    let mut random = fastrand::Rng::with_seed(2);
    let message = Message { key: Some(b"key"), headers: Headers { id: Some([1; 16]), time_us: Some(1) }, value: None };
    for codec in Codec::ALL {
        let whole = write(&[message], Format::Records(None), codec, 0).split_off(61);
        let noticed = (0..500).filter(|_| {
            let mut damaged = whole[..whole.len() - random.usize(..2)].to_vec();
            damaged[random.usize(..whole.len() - 1)] = random.u8(..);
            read(&with_compressed(codec, &damaged), |_| {}).is_err()
        });
        assert!(noticed.count() > 50, "{codec:?}");
    }
}
