//! Parquet: the declared columns, and one JSON column for all other fields.

mod column;
mod row;

use std::io::Write;
use std::sync::Arc;

use edgebus_columns::Kind;
use edgebus_sdk::pipeline;
use parquet::basic::Compression as Codec;
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use self::column::{Values, parquet_type};
use self::row::{Cell, Splitter};
use crate::layout::{Compression, Layout};

/// A row group waits in memory, so this is most of what Parquet costs beyond the other formats.
const ROW_GROUP_BYTES: usize = 4 << 20;
const PAGE_BYTES: usize = 256 << 10;

pub struct Writer<W: Write + Send> {
    file: SerializedFileWriter<W>,
    splitter: Splitter,
    columns: Vec<Values>,
}

/// Each column's name and kind. The extra one has no kind.
fn columns(layout: &Layout) -> impl Iterator<Item = (&str, Option<Kind>)> {
    let declared = layout.columns.iter().map(|column| (column.name.as_str(), Some(column.kind)));
    declared.chain([(layout.extra_column.as_str(), None)])
}

impl<W: Write + Send> Writer<W> {
    pub fn new(out: W, layout: &Layout) -> Result<Self> {
        let fields = columns(layout).map(|(name, kind)| parquet_type(name, kind)).collect::<Result<_>>()?;
        let schema = Type::group_type_builder("record").with_fields(fields).build()?;
        let codec = if layout.compression == Compression::Snappy { Codec::SNAPPY } else { Codec::UNCOMPRESSED };
        // Indexes of pages would stay in memory until the file ends.
        let properties = WriterProperties::builder()
            .set_compression(codec)
            .set_data_page_size_limit(PAGE_BYTES)
            .set_dictionary_page_size_limit(PAGE_BYTES)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        Ok(Writer {
            file: SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build()))?,
            splitter: Splitter::new(layout)?,
            columns: columns(layout).map(|(_, kind)| Values::new(kind.unwrap_or(Kind::String))).collect(),
        })
    }

    pub fn write(&mut self, record: &[u8]) -> Result<()> {
        if self.columns.iter().map(Values::bytes).sum::<usize>() >= ROW_GROUP_BYTES {
            self.write_row_group()?;
        }
        self.splitter.split(record, |index, cell| self.columns[index].push(cell));
        Ok(())
    }

    fn write_row_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for values in &mut self.columns {
            let mut column = group.next_column()?.expect("the schema was made from these columns");
            values.write(&mut column)?;
            column.close()?;
        }
        group.close().map(drop)
    }

    pub fn finish(mut self) -> Result<W> {
        self.write_row_group()?;
        if self.splitter.misfits > 0 {
            pipeline::count("values went to the extra column, as they do not fit their own", self.splitter.misfits);
        }
        self.file.into_inner()
    }
}

/// The record's row, for people.
pub fn describe(layout: &Layout, record: &[u8]) -> Result<String> {
    let (columns, mut cells) = (Vec::from_iter(columns(layout)), Vec::new());
    Splitter::new(layout)?.split(record, |index, cell| {
        let (name, kind) = columns[index];
        let value = match cell {
            Cell::Null => "null".to_owned(),
            Cell::Bool(value) => value.to_string(),
            Cell::Int(time) if kind == Some(Kind::Date) => {
                jiff::Timestamp::from_microsecond(time).map_or_else(|_| time.to_string(), |time| time.to_string())
            }
            Cell::Int(value) => value.to_string(),
            Cell::Float(value) => serde_json::Value::from(value).to_string(),
            Cell::Text(text) => String::from_utf8_lossy(&text).into_owned(),
            Cell::List(elements) => serde_json::Value::from(elements).to_string(),
        };
        cells.push(format!("{name}={value}"));
    });
    Ok(cells.join(" | "))
}

#[cfg(test)]
mod tests {
    use parquet::file::reader::{FileReader, SerializedFileReader};

    use super::*;
    use crate::layout::tests::layout;

    fn with_schema(schema: &str) -> Layout {
        layout(&format!("{{'format':'parquet','schema':'{schema}','time_zone':'+08:00'}}"))
    }

    #[test]
    fn what_no_column_takes_goes_to_the_extra_one() {
        for (schema, record, expected) in [
            ("a int,b bool", "{'b':true, 'a':'-7'}", "a=-7 | b=true | extra=null"),
            ("a int", "{'x':1.10, 'a':1 }", "a=1 | extra={'x':1.10 }"),
            ("a int,b int", "{'x':0,'a':1,'b':null}", "a=1 | b=null | extra={'x':0}"),
            ("a int", "{'a':9223372036854775808}", "a=null | extra={'a':9223372036854775808}"),
            ("a int,b float", "{'a':1.5,'b':1e999}", "a=null | b=null | extra={'a':1.5,'b':1e999}"),
            ("a int", "{'a':1,'a':2}", "a=1 | extra={'a':2}"),
            ("a int,b string", "{'properties':{'a':1,'b':[2]},'a':3}", "a=3 | b=[2] | extra={'properties':{'a':1}}"),
            ("a.b float,a string", "{'a':{'b':2},'c':{}}", "a.b=2.0 | a={'b':2} | extra={'c':{}}"),
            (
                "t date,u date",
                "{'t':'2024-12-08 10:00:00','u':'soon'}",
                "t=2024-12-08T02:00:00Z | u=null | extra={'u':'soon'}",
            ),
            ("a list,b list", "{'a':['x',null],'b':[1]}", "a=['x',null] | b=null | extra={'b':[1]}"),
        ] {
            let row = describe(&with_schema(schema), record.replace('\'', "\"").as_bytes()).unwrap();
            assert_eq!(row.replace('"', "'"), expected);
        }
    }

    #[test]
    fn rows_come_back_across_batches_and_row_groups() {
        let list = |row: usize| Vec::from_iter((0..row % 4).map(|index| format!("{index}{row:0200}")));
        let mut writer = Writer::new(Vec::new(), &with_schema("n int,l list")).unwrap();
        for row in 0..20_000 {
            let record = serde_json::json!({ "n": (row % 3 > 0).then_some(row), "l": list(row) });
            writer.write(record.to_string().as_bytes()).unwrap();
        }
        let reader = SerializedFileReader::new(bytes::Bytes::from(writer.finish().unwrap())).unwrap();
        assert_eq!((reader.num_row_groups(), reader.metadata().file_metadata().num_rows()), (2, 20_000));
        for (row, found) in reader.get_row_iter(None).unwrap().enumerate() {
            let number = if row % 3 > 0 { row.to_string() } else { "null".to_owned() };
            assert_eq!(found.unwrap().to_string(), format!("{{n: {number}, l: {:?}, extra: null}}", list(row)));
        }
    }
}
