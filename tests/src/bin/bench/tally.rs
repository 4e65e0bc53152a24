//! A receiver that only counts, so that it keeps up.

use std::io::{self, BufReader};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use edgebus_tests::certificates::Identity;
use edgebus_tests::receiver::read_body;
use edgebus_tests::server::{Answer, Server, response};
use memchr::memmem;

#[derive(Debug, Default)]
pub struct Counts {
    pub records: AtomicU64,
    /// The sum of the records' numbers, which shows a loss that a repeat makes up for.
    pub seq_sum: AtomicU64,
    pub labels: AtomicU64,
    pub wire_bytes: AtomicU64,
    /// It answers 503, and counts nothing.
    pub is_down: AtomicBool,
}

pub struct Tally {
    pub server: Server,
    pub counts: Arc<Counts>,
}

impl Tally {
    pub fn start(tls: Option<&Identity>) -> Tally {
        let counts = Arc::<Counts>::default();
        let shared = counts.clone();
        let server = Server::http(tls.map(|identity| identity.server.clone()), move |head, body| {
            let body = read_body(head, body)?;
            if shared.is_down.load(Ordering::SeqCst) {
                return Ok(Answer::Send(response(503, "")));
            }
            let (mut records, mut seq_sum) = (0, 0);
            // Either `"seq":1` or, inside a text, `seq=1`.
            for at in memmem::find_iter(&body, b"seq") {
                let number = body[at..].strip_prefix(b"seq\":").or_else(|| body[at..].strip_prefix(b"seq="));
                let Some(number) = number else { continue };
                let digits = number.iter().take_while(|byte| byte.is_ascii_digit());
                (records, seq_sum) =
                    (records + 1, seq_sum + digits.fold(0, |seq, digit| seq * 10 + u64::from(digit - b'0')));
            }
            shared.labels.fetch_add(memmem::find_iter(&body, b"\"site\":\"edge7\"").count() as u64, Ordering::SeqCst);
            shared.wire_bytes.fetch_add(head.body_bytes(), Ordering::SeqCst);
            shared.seq_sum.fetch_add(seq_sum, Ordering::SeqCst);
            shared.records.fetch_add(records, Ordering::SeqCst);
            Ok(Answer::Send(response(200, r#"{"code":0}"#)))
        });
        Tally { server, counts }
    }

    /// Goes by the count in edgebus's header, and checks nothing.
    pub fn start_trusting() -> Tally {
        let counts = Arc::<Counts>::default();
        let shared = counts.clone();
        let server = Server::http(None, move |head, body| {
            io::copy(&mut BufReader::with_capacity(256 << 10, body), &mut io::sink())?;
            let count = head.header("ta-integration-count").parse().map_err(io::Error::other)?;
            shared.records.fetch_add(count, Ordering::SeqCst);
            Ok(Answer::Send(response(200, r#"{"code":0}"#)))
        });
        Tally { server, counts }
    }

    pub fn url(&self) -> String {
        format!("http://{}/logbus", self.server.address)
    }

    pub fn records(&self) -> u64 {
        self.counts.records.load(Ordering::SeqCst)
    }

    /// Whether the records from 0 up to `count` came once each, with their label.
    pub fn is_exactly(&self, count: u64) -> bool {
        self.surplus_labels(count) == Some(0)
    }

    /// `None` unless the records from 0 up to `count` came once each, with at least as many labels.
    pub fn surplus_labels(&self, count: u64) -> Option<u64> {
        let [records, labels, seq_sum] =
            [&self.counts.records, &self.counts.labels, &self.counts.seq_sum].map(|found| found.load(Ordering::SeqCst));
        labels.checked_sub(count).filter(|_| (records, seq_sum) == (count, count * (count - 1) / 2))
    }
}
