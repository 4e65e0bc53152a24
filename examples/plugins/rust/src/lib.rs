//! Turns `level=info msg="it is up"` into `{"level":"info","msg":"it is up"}`.

use edgebus_record::{find_byte, push_string};
use edgebus_sdk::{NoSettings, Output, Parser, Plugin, Record, Reject, SettingsError};
use serde::de::IgnoredAny;

pub struct Logfmt;

impl Plugin for Logfmt {
    type Settings = NoSettings;

    fn new(_: NoSettings) -> Result<Self, SettingsError> {
        Ok(Logfmt)
    }
}

impl Parser for Logfmt {
    fn parse(&mut self, line: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        let line = str::from_utf8(line.bytes())?.as_bytes();
        output.try_push_with(|out| {
            let (mut at, mut separator) = (0, b'{');
            while let Some(key) = (at..line.len()).find(|&at| line[at] != b' ') {
                let equals = Some(find_byte(b'=', line, key)).filter(|&at| at > key && at < find_byte(b' ', line, key));
                let value = equals.ok_or("expected key=value")? + 1;
                out.push(std::mem::replace(&mut separator, b','));
                push_string(out, line, key..value - 1);
                out.push(b':');
                if line.get(value) == Some(&b'"') {
                    // A quoted value is a JSON string already.
                    let mut rest = serde_json::Deserializer::from_slice(&line[value..]).into_iter::<IgnoredAny>();
                    rest.next().and_then(Result::ok).ok_or("a quoted value is not valid")?;
                    at = value + rest.byte_offset();
                    out.extend_from_slice(&line[value..at]);
                } else {
                    at = find_byte(b' ', line, value);
                    push_string(out, line, value..at);
                }
            }
            out.extend_from_slice(if at == 0 { b"{}" } else { b"}" });
            Ok(())
        })
    }
}

edgebus_sdk::export_parser!(Logfmt);
