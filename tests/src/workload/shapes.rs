//! Lines that are unlike the usual ones, each in one way.

use std::io::{self, Write};

use super::{CITIES, EVENTS, Workload, amount};

/// After `seq`, by turns an integer, a text and a float.
pub const WIDE_COLUMNS: usize = 120;

const HAN: &str = "玩家在深圳服务器完成了每日任务并获得稀有装备随后加入公会战斗结束";
const ESCAPES: [&str; 7] = [r#"\""#, r"\\", r"\n", r"\t", r"\/", r"\u00e9", r"\u6df1\u5733"];
const LEVELS: [&str; 4] = ["DEBUG", "INFO", "WARN", "ERROR"];

impl Workload {
    fn word(&mut self) -> &'static str {
        EVENTS[self.random.usize(..EVENTS.len())]
    }

    pub(super) fn write_tiny(&mut self, out: &mut impl Write) -> io::Result<()> {
        let (event, user, ms) = (self.word(), self.random.u32(..200_000), self.random.u16(..2000));
        writeln!(out, r#"{{"seq":{},"level":"info","event":"{event}","user":{user},"took_ms":{ms}}}"#, self.seq)
    }

    /// A TE event with `count` further properties, whose values `write_value` writes.
    pub(super) fn write_padded<W: Write>(
        &mut self,
        out: &mut W,
        count: usize,
        write_value: fn(&mut Workload, &mut W) -> io::Result<()>,
    ) -> io::Result<()> {
        let (player, event, time) = (self.random.u32(..200_000), self.word(), self.te_time());
        write!(out, r##"{{"#account_id":"acct_{player}","#event_name":"{event}","#time":"{time}","##)?;
        write!(out, r##""#type":"track","properties":{{"seq":{}"##, self.seq)?;
        for index in 0..count {
            write!(out, r#","p{index}":"#)?;
            write_value(self, out)?;
        }
        writeln!(out, "}}}}")
    }

    pub(super) fn write_prose(&mut self, out: &mut impl Write) -> io::Result<()> {
        let words: Vec<_> = (0..self.random.u8(1..15)).map(|_| self.word()).collect();
        write!(out, r#""{}""#, words.join(" "))
    }

    /// Fluent Bit takes 32 levels at most.
    pub(super) fn write_nest(&mut self, out: &mut impl Write) -> io::Result<()> {
        let in_object: Vec<_> = (0..self.random.u8(16..28)).map(|_| self.random.u8(..3) > 0).collect();
        for &in_object in &in_object {
            let number = self.random.u8(..);
            if in_object { write!(out, r#"{{"n":{number},"in":"#) } else { write!(out, "[{number},") }?;
        }
        write!(out, "null")?;
        in_object.iter().rev().try_for_each(|&in_object| out.write_all(if in_object { b"}" } else { b"]" }))
    }

    pub(super) fn write_escapes(&mut self, out: &mut impl Write) -> io::Result<()> {
        let piece = |_| format!("{:.3}{}", self.word(), ESCAPES[self.random.usize(..ESCAPES.len())]);
        write!(out, r#""{}""#, (0..12).map(piece).collect::<String>())
    }

    pub(super) fn write_chinese(&mut self, out: &mut impl Write) -> io::Result<()> {
        let (from, count) = (self.random.usize(..30), self.random.usize(4..40));
        let text: String = HAN.chars().cycle().skip(from).take(count).collect();
        write!(out, r#""{text}{}""#, self.random.u8(..))
    }

    pub(super) fn write_wide_row(&mut self, out: &mut impl Write) -> io::Result<()> {
        write!(out, "{}", self.seq)?;
        for _ in 0..WIDE_COLUMNS / 3 {
            write!(out, ",{},{},{:?}", self.random.u16(..), self.word(), amount(&mut self.random))?;
        }
        writeln!(out)
    }

    pub(super) fn write_message(&mut self, out: &mut impl Write) -> io::Result<()> {
        let (time, level, thread) = (self.te_time(), LEVELS[self.random.usize(..4)], self.random.u8(..32));
        let (class, event, city) = (self.word(), self.word(), CITIES[self.random.usize(..CITIES.len())]);
        write!(out, "{time} [pool-1 thread {thread}] {level} com.example.{class}.Handler - ")?;
        writeln!(out, "{event} [{}] from {city} - took {} ms seq={}", self.word(), self.random.u16(..2000), self.seq)
    }

    pub(super) fn write_trace(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.write_message(out)?;
        writeln!(out, "java.lang.IllegalStateException: no {}", self.word())?;
        (0..self.random.u8(4..24)).try_for_each(|_| {
            let (package, method) = (self.word(), self.word());
            writeln!(out, "\tat com.example.{package}.Handler.{method}(Handler.java:{})", self.random.u16(..900))
        })
    }
}
