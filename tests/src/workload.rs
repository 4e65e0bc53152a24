//! Seeded TE events of about 480 bytes, as a server-side SDK writes them.

use std::io::{self, Write};

use fastrand::Rng;

const EVENTS: [&str; 7] = ["login", "logout", "level_up", "purchase", "battle_end", "item_use", "guild_join"];
const CITIES: [&str; 7] = ["Shanghai", "深圳", "São Paulo", "Zürich", "서울", "Lagos", "Washington, D.C."];
const NETWORKS: [&str; 3] = ["192.0.2", "198.51.100", "203.0.113"];
const NOTES: [&str; 4] = ["", "first try", r#"said \"gg\""#, r"C:\\saves\\slot1"];

pub struct Workload {
    random: Rng,
    with_uuid: bool,
    seq: u64,
    time_ms: u64,
}

impl Workload {
    pub fn new(with_uuid: bool) -> Workload {
        Workload { random: Rng::with_seed(1), with_uuid, seq: 0, time_ms: 9 * 3_600_000 }
    }

    pub fn write(&mut self, out: &mut impl Write, count: u64) -> io::Result<()> {
        (0..count).try_for_each(|_| self.write_one(out))
    }

    fn write_one(&mut self, out: &mut impl Write) -> io::Result<()> {
        let random = &mut self.random;
        self.time_ms += random.u64(..12);
        let (player, seconds) = (random.u64(..200_000), self.time_ms / 1000);
        write!(
            out,
            r##"{{"#type":"track","#account_id":"acct_{player}","#distinct_id":"{:012x}","##,
            player * 2_654_435_761 % (1 << 48)
        )?;
        let [day, hour, minute, second] =
            [14 + seconds / 86_400 % 14, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60];
        write!(out, r##""#time":"2026-03-{day} {hour:02}:{minute:02}:{second:02}.{:03}","##, self.time_ms % 1000)?;
        let (event, network) = (EVENTS[random.usize(..7)], NETWORKS[random.usize(..3)]);
        write!(out, r##""#event_name":"{event}","#ip":"{network}.{}","##, random.u8(1..255))?;
        let uuid = (
            random.u32(..),
            random.u16(..),
            random.u16(0x4000..0x5000),
            random.u16(0x8000..0xc000),
            random.u64(..1 << 48),
        );
        if self.with_uuid {
            write!(out, r##""#uuid":"{:08x}-{:04x}-{:04x}-{:04x}-{:012x}","##, uuid.0, uuid.1, uuid.2, uuid.3, uuid.4)?;
        }
        write!(out, r##""properties":{{"seq":{},"#lib":"server_sdk","#lib_version":"3.0.0","##, self.seq)?;
        // Log-normal, from a sum of twelve uniform numbers.
        let amount = (2.0 + 1.2 * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0)).exp();
        write!(
            out,
            r#""server_id":{},"level":{},"amount":{:?},"#,
            random.u16(..400),
            random.u8(1..120),
            (amount * 100.0).round() / 100.0
        )?;
        write!(
            out,
            r#""is_vip":{},"city":"{}","order_id":{},"#,
            random.u8(..5) == 0,
            CITIES[random.usize(..7)],
            random.u64(..1 << 62)
        )?;
        let items: Vec<_> = (0..random.u8(..5)).map(|_| format!("\"item_{}\"", random.u16(..900))).collect();
        write!(out, r#""items":[{}],"note":"{}","#, items.join(","), NOTES[random.usize(..4)])?;
        self.seq += 1;
        writeln!(out, r#""hero":{{"id":{},"power":{}}}}}}}"#, random.u8(..80), random.u32(..1_000_000))
    }
}
