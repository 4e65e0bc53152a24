//! From the settings to the layout: all that decides the objects' names and bytes.

use std::time::Duration;

use edgebus_columns::{Column, Kind};
use edgebus_record::same_name;
use edgebus_sdk::{SettingsError, pipeline};
use serde::{Deserialize, Serialize};

/// S3's limit on a single upload, and far more than an engine likes in one file.
const SIZE_MAX: u64 = 5 << 30;
/// With the folder and the partition, these keep a key under S3's 1,024 bytes.
const PREFIX_BYTES_MAX: usize = 128;
const EXTENSION_BYTES_MAX: usize = 32;
/// The host stores at most 64 KiB of plan, which also holds the progress.
const LAYOUT_BYTES_MAX: usize = 56 << 10;

crate::layout_keys!(declare_layout_settings {});

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Ndjson,
    Text,
    SequenceFile,
    Parquet,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    None,
    Gzip,
    Snappy,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PartitionTime {
    Event,
    Arrival,
}

/// A field that the sink adds, named as Tencent CLS names it.
#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub enum Metadata {
    #[serde(rename = "__FILENAME__")]
    Filename,
    #[serde(rename = "__SOURCE__")]
    Source,
    #[serde(rename = "__TIMESTAMP__")]
    Timestamp,
}

impl Metadata {
    pub fn name(self) -> &'static str {
        match self {
            Metadata::Filename => "__FILENAME__",
            Metadata::Source => "__SOURCE__",
            Metadata::Timestamp => "__TIMESTAMP__",
        }
    }
}

/// A number of bytes, written bare or like "250MB". The SDK's `Quantity` gives a `usize`, which in
/// WebAssembly ends below [`SIZE_MAX`].
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub struct Size(pub u64);

impl TryFrom<serde_json::Value> for Size {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Size, Self::Error> {
        let bytes = value.as_u64().or_else(|| parse_size::parse_size(value.as_str()?).ok());
        let bytes = bytes.filter(|bytes| (1..=SIZE_MAX).contains(bytes));
        bytes.map(Size).ok_or("expected a size like \"250MB\" or \"64MiB\", from 1 byte to 5 GiB")
    }
}

/// What differs between the sinks when the config is silent.
pub struct Defaults {
    pub format: Format,
    /// For NDJSON and text.
    pub compression: Compression,
    pub max_size: u64,
    pub interval: Duration,
}

/// Stored in each batch's plan, so a later build has to read what an earlier one wrote.
#[derive(Clone, Deserialize, Serialize)]
pub struct Layout {
    pub format: Format,
    pub compression: Compression,
    pub partition: String,
    pub partition_time: PartitionTime,
    pub time_zone: Option<String>,
    pub prefix: String,
    /// With its dot, and with the compression's.
    pub ending: String,
    pub max_size: u64,
    pub max_records: u32,
    pub wrap: Option<String>,
    pub field: Option<String>,
    pub metadata: Vec<Metadata>,
    /// Parquet's, with those of `metadata` but without the extra one.
    pub columns: Vec<Column>,
    pub extra_column: String,
    pub hostname: String,
}

impl Layout {
    pub fn new(settings: LayoutSettings, defaults: &Defaults) -> Result<Layout, SettingsError> {
        let format = settings.format.unwrap_or(defaults.format);
        refuse_idle_keys(&settings, format)?;
        let compression = compression(settings.compression, format, defaults)?;
        let mut metadata = Vec::new();
        for name in settings.metadata.unwrap_or_default() {
            metadata.extend((!metadata.contains(&name)).then_some(name));
        }
        let extra_column = settings.extra_column.unwrap_or_else(|| "extra".to_owned());
        let layout = Layout {
            format,
            compression,
            partition: settings.partition.unwrap_or_default(),
            partition_time: settings.partition_time.unwrap_or(PartitionTime::Event),
            time_zone: settings.time_zone,
            prefix: prefix(settings.prefix.unwrap_or_default())?,
            ending: ending(settings.extension.as_deref(), format, compression)?,
            max_size: settings.max_size.map_or(defaults.max_size, |size| size.0),
            max_records: settings.max_records.map_or(u32::MAX, u32::from),
            wrap: settings.wrap,
            field: settings.field.or_else(|| (format == Format::Text).then(|| "message".to_owned())),
            columns: match (format, settings.schema) {
                (Format::Parquet, Some(schema)) => columns(schema.0, &metadata, &extra_column)?,
                (Format::Parquet, None) => {
                    let message = "Parquet needs its columns, as in schema = \"user_id int, event string, time date\"";
                    return Err(SettingsError::new("format", message));
                }
                _ => Vec::new(),
            },
            metadata,
            extra_column,
            hostname: pipeline::hostname(),
        };
        match serde_json::to_vec(&layout) {
            Ok(stored) if stored.len() <= LAYOUT_BYTES_MAX => Ok(layout),
            _ => Err(SettingsError::new("schema", "the columns take more than 56 KiB to describe; declare fewer")),
        }
    }

    pub fn content_type(&self) -> &'static str {
        match (self.compression, self.format) {
            (Compression::Gzip, _) => "application/gzip",
            (_, Format::Ndjson) => "application/x-ndjson",
            (_, Format::Text) => "text/plain; charset=utf-8",
            (_, Format::SequenceFile) => "application/octet-stream",
            (_, Format::Parquet) => "application/vnd.apache.parquet",
        }
    }
}

fn refuse_idle_keys(settings: &LayoutSettings, format: Format) -> Result<(), SettingsError> {
    let takes_field = matches!(format, Format::Text | Format::SequenceFile);
    let is_json = format != Format::Text && settings.field.is_none();
    let rules = [
        ("field", settings.field.is_some() && !takes_field, "is for the formats text and sequencefile"),
        ("wrap", settings.wrap.is_some() && (!is_json || format == Format::Parquet), "is for files of JSON records"),
        ("wrap", settings.wrap.as_deref() == Some(""), "cannot be empty"),
        ("metadata", settings.metadata.is_some() && !is_json, "has no place in a file that holds one field's text"),
        ("schema", settings.schema.is_some() && format != Format::Parquet, "needs format = \"parquet\""),
        ("extra_column", settings.extra_column.is_some() && format != Format::Parquet, "needs format = \"parquet\""),
        ("extra_column", settings.extra_column.as_deref() == Some(""), "cannot be empty"),
    ];
    match rules.iter().find(|(_, is_broken, _)| *is_broken) {
        Some((key, _, why)) => Err(SettingsError::new(key, format!("`{key}` {why}"))),
        None => Ok(()),
    }
}

fn compression(set: Option<Compression>, format: Format, defaults: &Defaults) -> Result<Compression, SettingsError> {
    let (default, other, choices) = match format {
        Format::Ndjson | Format::Text => (defaults.compression, Compression::Gzip, "\"gzip\" or \"none\""),
        Format::SequenceFile => (Compression::None, Compression::None, "only \"none\""),
        Format::Parquet => (Compression::Snappy, Compression::Snappy, "\"snappy\" or \"none\""),
    };
    Some(set.unwrap_or(default))
        .filter(|&chosen| chosen == Compression::None || chosen == other)
        .ok_or_else(|| SettingsError::new("compression", format!("this format takes {choices}")))
}

fn name_part(key: &str, text: &str, bytes_max: usize) -> Result<(), SettingsError> {
    if text.len() > bytes_max || text.contains(|letter: char| letter.is_control() || "/\\:%".contains(letter)) {
        let message = format!(
            "`{key}` is part of a file's name: at most {bytes_max} bytes, without / \\ : or %; folders go in `url` or `partition`"
        );
        return Err(SettingsError::new(key, message));
    }
    Ok(())
}

fn prefix(prefix: String) -> Result<String, SettingsError> {
    if prefix.starts_with(['_', '.']) {
        return Err(SettingsError::new("prefix", "query engines skip files whose names start with `_` or `.`"));
    }
    name_part("prefix", &prefix, PREFIX_BYTES_MAX).map(|()| prefix)
}

/// Engines pick the codec by the ending, so `.gz` is there if and only if the file is gzip.
fn ending(extension: Option<&str>, format: Format, compression: Compression) -> Result<String, SettingsError> {
    let extension = extension.unwrap_or(match format {
        Format::Ndjson | Format::Text => "log",
        Format::SequenceFile => "seq",
        Format::Parquet => "parquet",
    });
    name_part("extension", extension, EXTENSION_BYTES_MAX)?;
    let ending = format!(".{}", extension.trim_matches('.'));
    match (ending.trim_end_matches('.'), compression == Compression::Gzip) {
        (ending, true) => Ok(format!("{}.gz", ending.trim_end_matches(".gz"))),
        (ending, false) if ending.ends_with(".gz") => {
            Err(SettingsError::new("extension", "engines would take these files for gzip, which they are not"))
        }
        (ending, false) => Ok(ending.to_owned()),
    }
}

fn columns(mut columns: Vec<Column>, metadata: &[Metadata], extra: &str) -> Result<Vec<Column>, SettingsError> {
    for added in metadata {
        if !columns.iter().any(|column| column.name == added.name()) {
            let kind = if *added == Metadata::Timestamp { Kind::Int } else { Kind::String };
            columns.push(Column { name: added.name().to_owned(), kind });
        }
    }
    for (index, Column { name, .. }) in columns.iter().enumerate() {
        if same_name(name.as_bytes(), extra.as_bytes()) {
            let message = format!("the column `{name}` holds the undeclared fields; rename that with `extra_column`");
            return Err(SettingsError::new("schema", message));
        }
        if columns[..index].iter().any(|earlier| same_name(earlier.name.as_bytes(), name.as_bytes())) {
            let message = format!("the column `{name}` is declared twice; engines ignore letter case");
            return Err(SettingsError::new("schema", message));
        }
    }
    Ok(columns)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    fn try_layout(settings: &str) -> Result<Layout, SettingsError> {
        let defaults =
            Defaults { format: Format::Ndjson, compression: Compression::Gzip, max_size: 99, interval: Duration::ZERO };
        Layout::new(serde_json::from_str(&settings.replace('\'', "\"")).unwrap(), &defaults)
    }

    pub fn layout(settings: &str) -> Layout {
        try_layout(settings).unwrap()
    }

    #[test]
    fn the_ending_tells_the_format_and_the_codec() {
        for (settings, ending) in [
            ("{}", ".log.gz"),
            ("{'extension':'.json.gz'}", ".json.gz"),
            ("{'extension':''}", ".gz"),
            ("{'extension':'','compression':'none'}", ""),
            ("{'format':'sequencefile'}", ".seq"),
            ("{'format':'parquet','schema':'a int'}", ".parquet"),
        ] {
            assert_eq!(layout(settings).ending, ending);
        }
    }

    #[test]
    fn a_mistake_is_keyed_to_its_setting() {
        for (settings, key, expected) in [
            ("{'prefix':'_a'}", "prefix", "engines skip"),
            ("{'prefix':'a/'}", "prefix", "folders go in"),
            ("{'extension':'gz','compression':'none'}", "extension", "for gzip"),
            ("{'compression':'snappy'}", "compression", "\"gzip\" or"),
            ("{'format':'parquet'}", "format", "needs its columns"),
            ("{'format':'parquet','schema':'a int,A bool'}", "schema", "twice"),
            ("{'format':'parquet','schema':'Extra int'}", "schema", "`extra_column`"),
            ("{'schema':'a int'}", "schema", "needs format"),
            ("{'format':'text','wrap':'log'}", "wrap", "JSON records"),
            ("{'field':'a'}", "field", "text and sequencefile"),
        ] {
            let error = try_layout(settings).err().unwrap();
            assert!(error.key == key && error.message.contains(expected), "{error:?}");
        }
    }
}
