//! Seeded log lines. Each carries its own number, `seq`, so that a reader can count them.

mod shapes;

use std::io::{self, Write};

use fastrand::Rng;
pub use shapes::WIDE_COLUMNS;

const EVENTS: [&str; 7] = ["login", "logout", "level_up", "purchase", "battle_end", "item_use", "guild_join"];
const CITIES: [&str; 7] = ["Shanghai", "深圳", "São Paulo", "Zürich", "서울", "Lagos", "Washington, D.C."];
const NETWORKS: [&str; 3] = ["192.0.2", "198.51.100", "203.0.113"];
const NOTES: [&str; 4] = ["", "first try", r#"said \"gg\""#, r"C:\\saves\\slot1"];
const AGENTS: [&str; 4] = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/131.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148",
    "okhttp/4.12.0",
    "curl/8.5.0",
];

#[derive(Clone, Copy)]
pub enum Lines {
    /// TE events of about 480 bytes, as a server-side SDK writes them.
    Te {
        with_uuid: bool,
    },
    /// A web server's combined access log.
    Access,
    /// The columns #type, #account_id, #time, #event_name, seq, amount, is_vip, city and items.
    Csv,
    /// Flat JSON of about 80 bytes.
    Tiny,
    /// TE events of about 64 KiB.
    Large,
    /// TE events with properties over twenty levels deep.
    Nested,
    /// TE events whose texts have an escape after every three letters.
    Escaped,
    /// TE events whose texts are Chinese.
    Chinese,
    WideCsv,
    /// A Java program's log.
    Messages,
    /// The same, with a stack trace after each message.
    Traces,
}

pub struct Workload {
    random: Rng,
    lines: Lines,
    seq: u64,
    time_ms: u64,
}

impl Workload {
    /// TE events.
    pub fn new(with_uuid: bool) -> Workload {
        Workload::of(Lines::Te { with_uuid })
    }

    pub fn of(lines: Lines) -> Workload {
        Workload { random: Rng::with_seed(1), lines, seq: 0, time_ms: 9 * 3_600_000 }
    }

    pub fn write(&mut self, out: &mut impl Write, count: u64) -> io::Result<()> {
        for _ in 0..count {
            self.time_ms += self.random.u64(..12);
            match self.lines {
                Lines::Te { with_uuid } => self.write_event(out, with_uuid)?,
                Lines::Access => self.write_request(out)?,
                Lines::Csv => self.write_row(out)?,
                Lines::Tiny => self.write_tiny(out)?,
                Lines::Large => self.write_padded(out, 850, Workload::write_prose)?,
                Lines::Nested => self.write_padded(out, 2, Workload::write_nest)?,
                Lines::Escaped => self.write_padded(out, 4, Workload::write_escapes)?,
                Lines::Chinese => self.write_padded(out, 5, Workload::write_chinese)?,
                Lines::WideCsv => self.write_wide_row(out)?,
                Lines::Messages => self.write_message(out)?,
                Lines::Traces => self.write_trace(out)?,
            }
            self.seq += 1;
        }
        Ok(())
    }

    /// The day in March 2026, and the time of day.
    fn clock(&self) -> (u64, String) {
        let seconds = self.time_ms / 1000;
        (14 + seconds / 86_400 % 14, format!("{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60))
    }

    fn te_time(&self) -> String {
        let (day, clock) = self.clock();
        format!("2026-03-{day} {clock}.{:03}", self.time_ms % 1000)
    }

    fn write_request(&mut self, out: &mut impl Write) -> io::Result<()> {
        let ((day, clock), random) = (self.clock(), &mut self.random);
        let (network, host, player) = (NETWORKS[random.usize(..3)], random.u8(1..255), random.u32(..200_000));
        write!(out, "{network}.{host} - acct_{player} [{day}/Mar/2026:{clock} +0800] ")?;
        let (method, event) = (["GET", "GET", "POST"][random.usize(..3)], EVENTS[random.usize(..7)]);
        write!(out, r#""{method} /api/{event}/{}?seq={} HTTP/1.1" "#, random.u32(..100_000), self.seq)?;
        let (status, bytes) = (*[302, 404, 500].get(random.usize(..11)).unwrap_or(&200), random.u32(..90_000));
        let (page, agent) = (EVENTS[random.usize(..7)], AGENTS[random.usize(..4)]);
        writeln!(out, r#"{status} {bytes} "https://example.com/{page}" "{agent}""#)
    }

    fn write_row(&mut self, out: &mut impl Write) -> io::Result<()> {
        let (time, random) = (self.te_time(), &mut self.random);
        let (player, event) = (random.u32(..200_000), EVENTS[random.usize(..7)]);
        write!(out, "track,acct_{player},{time},{event},{},{:?},{},", self.seq, amount(random), random.u8(..5) == 0)?;
        let city = CITIES[random.usize(..7)];
        let quote = if city.contains(',') { "\"" } else { "" };
        let items: Vec<_> = (0..random.u8(1..5)).map(|_| format!("item_{}", random.u16(..900))).collect();
        writeln!(out, "{quote}{city}{quote},{}", items.join("|"))
    }

    fn write_event(&mut self, out: &mut impl Write, with_uuid: bool) -> io::Result<()> {
        let (time, random) = (self.te_time(), &mut self.random);
        let player = random.u64(..200_000);
        write!(
            out,
            r##"{{"#type":"track","#account_id":"acct_{player}","#distinct_id":"{:012x}","##,
            player * 2_654_435_761 % (1 << 48)
        )?;
        write!(out, r##""#time":"{time}","##)?;
        let (event, network) = (EVENTS[random.usize(..7)], NETWORKS[random.usize(..3)]);
        write!(out, r##""#event_name":"{event}","#ip":"{network}.{}","##, random.u8(1..255))?;
        let uuid = (
            random.u32(..),
            random.u16(..),
            random.u16(0x4000..0x5000),
            random.u16(0x8000..0xc000),
            random.u64(..1 << 48),
        );
        if with_uuid {
            write!(out, r##""#uuid":"{:08x}-{:04x}-{:04x}-{:04x}-{:012x}","##, uuid.0, uuid.1, uuid.2, uuid.3, uuid.4)?;
        }
        write!(out, r##""properties":{{"seq":{},"#lib":"server_sdk","#lib_version":"3.0.0","##, self.seq)?;
        let amount = amount(random);
        write!(out, r#""server_id":{},"level":{},"amount":{:?},"#, random.u16(..400), random.u8(1..120), amount)?;
        write!(
            out,
            r#""is_vip":{},"city":"{}","order_id":{},"#,
            random.u8(..5) == 0,
            CITIES[random.usize(..7)],
            random.u64(..1 << 62)
        )?;
        let items: Vec<_> = (0..random.u8(..5)).map(|_| format!("\"item_{}\"", random.u16(..900))).collect();
        write!(out, r#""items":[{}],"note":"{}","#, items.join(","), NOTES[random.usize(..4)])?;
        writeln!(out, r#""hero":{{"id":{},"power":{}}}}}}}"#, random.u8(..80), random.u32(..1_000_000))
    }
}

/// Log-normal, from a sum of twelve uniform numbers, with two decimals.
fn amount(random: &mut Rng) -> f64 {
    let amount = (2.0 + 1.2 * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0)).exp();
    (amount * 100.0).round() / 100.0
}
