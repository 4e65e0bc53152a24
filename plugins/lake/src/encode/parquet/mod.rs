//! Parquet: the declared columns, and one JSON column for all other fields.
//!
//! Only what every reader knows is written: version 1 pages, plain values and Snappy. The `parquet`
//! crate would double the plugin's size, and Databend cannot read the footers of its current version.

mod column;
mod row;

use std::io::{self, Result, Write};

use edgebus_columns::Kind;
use edgebus_sdk::pipeline;
use polars_parquet_format::thrift::protocol::TCompactOutputProtocol;
use polars_parquet_format::{ColumnOrder, FileMetaData, RowGroup, TypeDefinedOrder};

use self::column::{Column, node};
use self::row::{Cell, Splitter};
use crate::layout::{Compression, Layout};

const MAGIC: &[u8] = b"PAR1";
/// A row group waits in memory, mostly compressed. It is what Parquet costs beyond the other formats.
const ROW_GROUP_BYTES: usize = 6 << 20;

pub struct Writer<W> {
    out: W,
    offset: i64,
    splitter: Splitter,
    columns: Vec<Column>,
    snappy: Option<snap::raw::Encoder>,
    /// In the open group.
    rows: i64,
    groups: Vec<RowGroup>,
}

/// Each column's name and kind. The extra one has no kind.
fn columns(layout: &Layout) -> impl Iterator<Item = (&str, Option<Kind>)> {
    let declared = layout.columns.iter().map(|column| (column.name.as_str(), Some(column.kind)));
    declared.chain([(layout.extra_column.as_str(), None)])
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W, layout: &Layout) -> Result<Self> {
        out.write_all(MAGIC)?;
        Ok(Writer {
            out,
            offset: MAGIC.len() as i64,
            splitter: Splitter::new(layout)?,
            columns: columns(layout).map(|(name, kind)| Column::new(name, kind)).collect(),
            snappy: (layout.compression == Compression::Snappy).then(snap::raw::Encoder::new),
            rows: 0,
            groups: Vec::new(),
        })
    }

    pub fn write(&mut self, record: &[u8]) -> Result<()> {
        if self.columns.iter().map(Column::bytes).sum::<usize>() >= ROW_GROUP_BYTES {
            self.write_row_group()?;
        }
        self.splitter.split(record, |index, cell| self.columns[index].push(cell));
        self.rows += 1;
        let mut full = self.columns.iter_mut().filter(|column| column.has_full_page());
        full.try_for_each(|column| column.close_page(self.snappy.as_mut()))
    }

    fn write_row_group(&mut self) -> Result<()> {
        let (start, mut chunks, mut plain_bytes) = (self.offset, Vec::new(), 0);
        for column in &mut self.columns {
            let chunk = column.write_chunk(&mut self.out, self.offset, self.snappy.as_mut())?;
            if let Some(sizes) = &chunk.meta_data {
                self.offset += sizes.total_compressed_size;
                plain_bytes += sizes.total_uncompressed_size;
            }
            chunks.push(chunk);
        }
        let rows = std::mem::take(&mut self.rows);
        self.groups.push(RowGroup::new(chunks, plain_bytes, rows, None, start, self.offset - start, None));
        Ok(())
    }

    pub fn finish(mut self) -> Result<W> {
        self.write_row_group()?;
        if self.splitter.misfits > 0 {
            pipeline::count("values went to the extra column, as they do not fit their own", self.splitter.misfits);
        }
        let root = node("record", None, Some(self.columns.len() as i32));
        let metadata = FileMetaData {
            version: 1,
            schema: [root].into_iter().chain(self.columns.iter().flat_map(Column::schema)).collect(),
            num_rows: self.groups.iter().map(|group| group.num_rows).sum(),
            row_groups: self.groups,
            key_value_metadata: None,
            // Without a version, so that an upgrade does not change a retry's bytes.
            created_by: Some("edgebus".to_owned()),
            column_orders: Some(vec![ColumnOrder::TYPEORDER(TypeDefinedOrder {}); self.columns.len()]),
            encryption_algorithm: None,
            footer_signing_key_metadata: None,
        };
        let mut footer = Vec::new();
        metadata.write_to_out_protocol(&mut TCompactOutputProtocol::new(&mut footer)).map_err(io::Error::other)?;
        [&footer[..], &(footer.len() as u32).to_le_bytes(), MAGIC]
            .iter()
            .try_for_each(|part| self.out.write_all(part))?;
        Ok(self.out)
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
    fn rows_come_back_across_pages_and_row_groups() {
        let list = |row: usize| Vec::from_iter((0..row % 4).map(|index| format!("{index}{row:0200}")));
        let mut writer = Writer::new(
            Vec::new(),
            &layout("{'format':'parquet','schema':'n int,b bool,l list','compression':'none'}"),
        )
        .unwrap();
        for row in 0..30_000 {
            let record = serde_json::json!({ "n": (row % 3 > 0).then_some(row), "b": row % 5 == 0, "l": list(row) });
            writer.write(record.to_string().as_bytes()).unwrap();
        }
        let reader = SerializedFileReader::new(bytes::Bytes::from(writer.finish().unwrap())).unwrap();
        assert_eq!((reader.num_row_groups(), reader.metadata().file_metadata().num_rows()), (2, 30_000));
        for (row, found) in reader.get_row_iter(None).unwrap().enumerate() {
            let number = if row % 3 > 0 { row.to_string() } else { "null".to_owned() };
            assert_eq!(
                found.unwrap().to_string(),
                format!("{{n: {number}, b: {}, l: {:?}, extra: null}}", row % 5 == 0, list(row))
            );
        }
    }
}
