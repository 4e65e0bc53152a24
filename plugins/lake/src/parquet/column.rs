//! One column's values for a row group, held compactly until the group is written.

use std::sync::Arc;

use bytes::Bytes;
use edgebus_columns::Kind;
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::Result;
use parquet::file::writer::SerializedColumnWriter;
use parquet::schema::types::{Type, TypePtr};

use super::row::Cell;

/// Values given to the library at a time. It wants each as an object of its own.
const VALUES_AT_ONCE: usize = 1024;
/// A list's definition levels count what is there: the list, an element, and its value.
const EMPTY_LIST: i16 = 1;
const NULL_ELEMENT: i16 = 2;
const ELEMENT: i16 = 3;

/// `None` stands for the extra column.
pub fn parquet_type(name: &str, kind: Option<Kind>) -> Result<TypePtr> {
    let (physical, logical) = match kind {
        Some(Kind::Bool) => (Physical::BOOLEAN, None),
        Some(Kind::Int) => (Physical::INT64, None),
        Some(Kind::Float) => (Physical::DOUBLE, None),
        Some(Kind::Date) => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
        Some(Kind::String) => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        None => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
        Some(Kind::List) => {
            let element = parquet_type("element", Some(Kind::String))?;
            let list =
                Type::group_type_builder("list").with_repetition(Repetition::REPEATED).with_fields(vec![element]);
            let outer = Type::group_type_builder(name).with_repetition(Repetition::OPTIONAL);
            let outer = outer.with_logical_type(Some(LogicalType::List)).with_fields(vec![Arc::new(list.build()?)]);
            return outer.build().map(Arc::new);
        }
    };
    let leaf = Type::primitive_type_builder(name, physical).with_repetition(Repetition::OPTIONAL);
    leaf.with_logical_type(logical).build().map(Arc::new)
}

pub struct Values {
    kind: Kind,
    definitions: Vec<i16>,
    /// Only a list has them.
    repetitions: Vec<i16>,
    /// Each value's bits, or where it ends in `text`.
    words: Vec<u64>,
    text: Vec<u8>,
}

impl Values {
    pub fn new(kind: Kind) -> Values {
        Values { kind, definitions: Vec::new(), repetitions: Vec::new(), words: Vec::new(), text: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.definitions) + size_of_val(&*self.repetitions) + size_of_val(&*self.words) + self.text.len()
    }

    pub fn push(&mut self, cell: Cell<'_>) {
        let word = match cell {
            Cell::Null => return self.push_levels(0, false),
            Cell::List(elements) => return self.push_list(&elements),
            Cell::Bool(value) => value.into(),
            Cell::Int(value) => value.cast_unsigned(),
            Cell::Float(value) => value.to_bits(),
            Cell::Text(text) => self.store(&text),
        };
        self.words.push(word);
        self.push_levels(1, false);
    }

    fn push_list(&mut self, elements: &[Option<String>]) {
        if elements.is_empty() {
            self.push_levels(EMPTY_LIST, false);
        }
        for (index, element) in elements.iter().enumerate() {
            let end = element.as_ref().map(|text| self.store(text.as_bytes()));
            self.words.extend(end);
            self.push_levels(if end.is_some() { ELEMENT } else { NULL_ELEMENT }, index > 0);
        }
    }

    fn store(&mut self, text: &[u8]) -> u64 {
        self.text.extend_from_slice(text);
        self.text.len() as u64
    }

    fn push_levels(&mut self, definition: i16, repeats: bool) {
        self.definitions.push(definition);
        self.repetitions.extend((self.kind == Kind::List).then_some(i16::from(repeats)));
    }

    /// Leaves it empty.
    pub fn write(&mut self, column: &mut SerializedColumnWriter<'_>) -> Result<()> {
        let mut values = std::mem::replace(self, Values::new(self.kind));
        let (text, mut start) = (Bytes::from(std::mem::take(&mut values.text)), 0);
        match values.kind {
            Kind::Bool => values.write_as::<BoolType>(column, |word| word != 0),
            Kind::Int | Kind::Date => values.write_as::<Int64Type>(column, u64::cast_signed),
            Kind::Float => values.write_as::<DoubleType>(column, f64::from_bits),
            Kind::String | Kind::List => values.write_as::<ByteArrayType>(column, |end| {
                ByteArray::from(text.slice(std::mem::replace(&mut start, end as usize)..end as usize))
            }),
        }
    }

    fn write_as<D: DataType>(
        &self,
        column: &mut SerializedColumnWriter<'_>,
        value: impl FnMut(u64) -> D::T,
    ) -> Result<()> {
        let defined = if self.kind == Kind::List { ELEMENT } else { 1 };
        let (mut values, mut start) = (self.words.iter().copied().map(value), 0);
        while start < self.definitions.len() {
            let mut end = self.definitions.len().min(start + VALUES_AT_ONCE);
            // A row's list has to stay in one piece.
            end += self.repetitions.iter().skip(end).take_while(|&&level| level > 0).count();
            let definitions = &self.definitions[start..end];
            let count = definitions.iter().filter(|&&level| level == defined).count();
            let batch: Vec<_> = values.by_ref().take(count).collect();
            column.typed::<D>().write_batch(&batch, Some(definitions), self.repetitions.get(start..end))?;
            start = end;
        }
        Ok(())
    }
}
