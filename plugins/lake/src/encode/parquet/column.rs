//! One column's pages in a row group.

use std::io::{self, Result, Write};

use edgebus_columns::Kind;
use polars_parquet_format::thrift::protocol::TCompactOutputProtocol;
use polars_parquet_format::{
    ColumnChunk, ColumnMetaData, CompressionCodec, ConvertedType, DataPageHeader, Encoding, FieldRepetitionType,
    JsonType, ListType, LogicalType, MicroSeconds, PageHeader, PageType, SchemaElement, Statistics, StringType,
    TimeUnit, TimestampType, Type,
};
use snap::raw::Encoder as Snappy;

use super::row::Cell;

/// Snappy looks no further back than this.
const PAGE_BYTES: usize = 64 << 10;
/// A list's definition levels count what is there: the list, an element, and its value.
const EMPTY_LIST: u8 = 1;
const NULL_ELEMENT: u8 = 2;
const ELEMENT: u8 = 3;
/// The longest run whose header is one byte.
const RUN_MAX: usize = 63;

pub struct Column {
    name: String,
    /// The extra column has none.
    kind: Option<Kind>,
    /// The open page. A boolean takes a byte until the page is closed.
    values: Vec<u8>,
    definitions: Vec<u8>,
    repetitions: Vec<u8>,
    chunk: Chunk,
}

/// The closed pages.
#[derive(Default)]
struct Chunk {
    pages: Vec<Vec<u8>>,
    stored_bytes: usize,
    plain_bytes: usize,
    values: usize,
    nulls: i64,
    /// Of integers and times, by which engines pass over row groups.
    bounds: Option<(i64, i64)>,
}

pub fn node(name: &str, repetition: Option<FieldRepetitionType>, children: Option<i32>) -> SchemaElement {
    SchemaElement::new(None, None, repetition, name.to_owned(), children, None, None, None, None, None)
}

impl Column {
    pub fn new(name: &str, kind: Option<Kind>) -> Column {
        let (values, definitions, repetitions, chunk) = Default::default();
        Column { name: name.to_owned(), kind, values, definitions, repetitions, chunk }
    }

    fn is_list(&self) -> bool {
        self.kind == Some(Kind::List)
    }

    fn physical_type(&self) -> Type {
        match self.kind {
            Some(Kind::Bool) => Type::BOOLEAN,
            Some(Kind::Int | Kind::Date) => Type::INT64,
            Some(Kind::Float) => Type::DOUBLE,
            Some(Kind::String | Kind::List) | None => Type::BYTE_ARRAY,
        }
    }

    /// The nodes from the root down to its values.
    pub fn schema(&self) -> Vec<SchemaElement> {
        let instant = TimestampType::new(true, TimeUnit::MICROS(MicroSeconds {}));
        let (converted_type, logical_type) = match self.kind {
            Some(Kind::Bool | Kind::Int | Kind::Float) => None,
            Some(Kind::Date) => Some((ConvertedType::TIMESTAMP_MICROS, LogicalType::TIMESTAMP(instant))),
            Some(Kind::String | Kind::List) => Some((ConvertedType::UTF8, LogicalType::STRING(StringType {}))),
            None => Some((ConvertedType::JSON, LogicalType::JSON(JsonType {}))),
        }
        .unzip();
        let (optional, type_) = (Some(FieldRepetitionType::OPTIONAL), Some(self.physical_type()));
        let name = if self.is_list() { "element" } else { &self.name };
        let leaf = SchemaElement { type_, converted_type, logical_type, ..node(name, optional, None) };
        if !self.is_list() {
            return vec![leaf];
        }
        let (converted_type, logical_type) = (Some(ConvertedType::LIST), Some(LogicalType::LIST(ListType {})));
        let list = SchemaElement { converted_type, logical_type, ..node(&self.name, optional, Some(1)) };
        vec![list, node("list", Some(FieldRepetitionType::REPEATED), Some(1)), leaf]
    }

    pub fn bytes(&self) -> usize {
        self.chunk.stored_bytes + self.values.capacity() + self.definitions.capacity() + self.repetitions.capacity()
    }

    pub fn has_full_page(&self) -> bool {
        self.values.len() + self.definitions.len() >= PAGE_BYTES
    }

    pub fn push(&mut self, cell: Cell<'_>) {
        match cell {
            Cell::Null => return self.push_levels(0, false),
            Cell::List(elements) => return self.push_list(&elements),
            Cell::Bool(value) => self.values.push(value.into()),
            Cell::Float(value) => self.values.extend_from_slice(&value.to_le_bytes()),
            Cell::Text(text) => push_sized(&mut self.values, &text),
            Cell::Int(value) => {
                let (least, most) = self.chunk.bounds.unwrap_or((value, value));
                self.chunk.bounds = Some((least.min(value), most.max(value)));
                self.values.extend_from_slice(&value.to_le_bytes());
            }
        }
        self.push_levels(1, false);
    }

    fn push_list(&mut self, elements: &[Option<String>]) {
        if elements.is_empty() {
            self.push_levels(EMPTY_LIST, false);
        }
        for (index, element) in elements.iter().enumerate() {
            element.iter().for_each(|text| push_sized(&mut self.values, text.as_bytes()));
            self.push_levels(if element.is_some() { ELEMENT } else { NULL_ELEMENT }, index > 0);
        }
    }

    fn push_levels(&mut self, definition: u8, repeats: bool) {
        self.definitions.push(definition);
        self.chunk.nulls += i64::from(definition < if self.is_list() { ELEMENT } else { 1 });
        if self.is_list() {
            self.repetitions.push(repeats.into());
        }
    }

    pub fn close_page(&mut self, snappy: Option<&mut Snappy>) -> Result<()> {
        let [values, definitions, repetitions] =
            [&mut self.values, &mut self.definitions, &mut self.repetitions].map(std::mem::take);
        if definitions.is_empty() {
            return Ok(());
        }
        let mut plain = Vec::new();
        if self.is_list() {
            push_sized(&mut plain, &runs(&repetitions));
        }
        push_sized(&mut plain, &runs(&definitions));
        match self.kind {
            Some(Kind::Bool) => {
                plain.extend(values.chunks(8).map(|bits| bits.iter().rfold(0, |byte, bit| byte << 1 | bit)))
            }
            _ => plain.extend_from_slice(&values),
        }
        let compressed = snappy.map(|snappy| snappy.compress_vec(&plain)).transpose()?;
        let stored = compressed.as_ref().unwrap_or(&plain);
        let data = DataPageHeader::new(definitions.len() as i32, Encoding::PLAIN, Encoding::RLE, Encoding::RLE, None);
        let (sizes, mut head) = ([plain.len(), stored.len()].map(|size| size as i32), Vec::new());
        PageHeader::new(PageType::DATA_PAGE, sizes[0], sizes[1], None, data, None, None, None)
            .write_to_out_protocol(&mut TCompactOutputProtocol::new(&mut head))
            .map_err(io::Error::other)?;
        self.chunk.values += definitions.len();
        self.chunk.plain_bytes += head.len() + plain.len();
        self.chunk.stored_bytes += head.len() + stored.len();
        self.chunk.pages.push([&head[..], stored].concat());
        Ok(())
    }

    /// Leaves the column empty. `offset` is where `out` is in the file.
    pub fn write_chunk(
        &mut self,
        out: &mut impl Write,
        offset: i64,
        snappy: Option<&mut Snappy>,
    ) -> Result<ColumnChunk> {
        let codec = if snappy.is_some() { CompressionCodec::SNAPPY } else { CompressionCodec::UNCOMPRESSED };
        self.close_page(snappy)?;
        let chunk = std::mem::take(&mut self.chunk);
        chunk.pages.iter().try_for_each(|page| out.write_all(page))?;
        let (least, most) =
            chunk.bounds.map(|(least, most)| (least.to_le_bytes().to_vec(), most.to_le_bytes().to_vec())).unzip();
        let metadata = ColumnMetaData {
            type_: self.physical_type(),
            encodings: vec![Encoding::PLAIN, Encoding::RLE],
            path_in_schema: self.schema().into_iter().map(|node| node.name).collect(),
            codec,
            num_values: chunk.values as i64,
            total_uncompressed_size: chunk.plain_bytes as i64,
            total_compressed_size: chunk.stored_bytes as i64,
            key_value_metadata: None,
            data_page_offset: offset,
            index_page_offset: None,
            dictionary_page_offset: None,
            statistics: Some(Statistics::new(None, None, chunk.nulls, None, most, least, None, None)),
            encoding_stats: None,
            bloom_filter_offset: None,
            bloom_filter_length: None,
            size_statistics: None,
        };
        Ok(ColumnChunk::new(None, offset, metadata, None, None, None, None, None, None))
    }
}

fn push_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

/// Run-length encoding: twice a run's length, and then its level.
fn runs(levels: &[u8]) -> Vec<u8> {
    let runs = levels.chunk_by(u8::eq).flat_map(|run| run.chunks(RUN_MAX));
    runs.flat_map(|run| [2 * run.len() as u8, run[0]]).collect()
}
