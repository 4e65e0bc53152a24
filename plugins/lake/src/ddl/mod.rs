//! `edgebus ddl`: the statements with which a query engine reads the sink's files. Names and values
//! come from records, so each is quoted, in comments too.

mod databend;
mod duckdb;
mod hive;
mod infer;
mod trino;

use std::collections::BTreeSet;

use edgebus_record::same_name;
use percent_encoding::percent_decode_str;

pub use self::infer::Inference;
use self::infer::{Fields, Type};
use crate::layout::{Format, Layout};
use crate::partition::Folder;
use crate::store::{Location, Root};

pub struct Table<'a> {
    pub name: &'a str,
    pub layout: &'a Layout,
    pub folders: &'a [Folder],
    /// The paths of some that the sample has.
    pub partitions: &'a BTreeSet<String>,
    pub sampled: &'a Inference,
    pub root: Root,
    pub location: Location,
}

/// A column whose values are in the files' paths.
struct PartitionColumn {
    name: String,
    /// Which folder below the root, from 0.
    level: usize,
    is_keyed: bool,
}

/// Statements, and the comments that go before them all.
#[derive(Default)]
struct Script {
    notes: Vec<String>,
    text: String,
}

impl Script {
    fn statement(&mut self, comment: &str, statement: &str) {
        self.text.extend(comment.lines().map(|line| format!("-- {line}\n")));
        self.text += &format!("{statement};\n\n");
    }

    fn leave_out(&mut self, name: &str, why: &str) {
        // Hive's client splits at a semicolon even in a comment.
        self.notes.push(format!("The field {} is left out: {why}.", format!("{name:?}").replace(';', "\\x3b")));
    }

    /// Engines take two names that differ only in letter case for one.
    fn distinct(&mut self, fields: &Fields) -> Fields {
        let mut kept = Fields::new();
        for (name, kind) in fields {
            if name.is_empty() || name.contains(char::is_control) {
                self.leave_out(name, "no column can have its name");
            } else if kept.iter().any(|(earlier, _)| same_name(earlier.as_bytes(), name.as_bytes())) {
                self.leave_out(name, "another differs from it only in letter case");
            } else {
                kept.push((name.clone(), kind.clone()));
            }
        }
        kept
    }
}

pub fn statements(dialect: &str, table: &Table<'_>) -> Result<String, String> {
    if table.name.split('.').any(|part| part.is_empty() || part.contains(char::is_control)) {
        return Err("the table's name is empty, or holds a control character".to_owned());
    }
    let mut script = Script::default();
    match dialect {
        "hive" => hive::hive(table, &mut script),
        "spark" => hive::spark(table, &mut script),
        "databend" => databend::write(table, &mut script),
        "duckdb" => duckdb::write(table, &mut script),
        "trino" => trino::write(table, &mut script),
        _ => Err(format!("`{dialect}` is no dialect; use hive, spark, databend, duckdb or trino")),
    }?;
    Ok(script.notes.iter().map(|note| format!("-- {note}\n")).chain([script.text]).collect())
}

/// A scheme and an authority, as the config has them.
pub fn base_url(root: &Root, location: &Location) -> String {
    match location {
        Location::S3 { .. } => format!("s3://{}", root.space),
        Location::Hdfs { file_system, .. } => file_system.clone(),
    }
}

impl Table<'_> {
    fn url(&self) -> String {
        format!("{}/{}", base_url(&self.root, &self.location), self.root.folder)
    }

    /// The folders that all files are in, if `partition` has only fixed names.
    fn fixed_path(&self) -> &str {
        self.partitions.first().filter(|_| self.partition_columns().is_empty()).map_or("", String::as_str)
    }

    /// With each part of `database.table` quoted.
    fn quoted_name(&self, quote: fn(&str) -> String) -> String {
        Vec::from_iter(self.name.split('.').map(quote)).join(".")
    }

    /// Whether engines see each record as one text.
    fn has_lines(&self) -> bool {
        matches!(self.layout.format, Format::Text | Format::SequenceFile)
    }

    fn partition_columns(&self) -> Vec<PartitionColumn> {
        let mut columns: Vec<PartitionColumn> = Vec::new();
        for (level, folder) in self.folders.iter().enumerate() {
            let Some(mut name) = folder.column().map(|name| name.to_lowercase()) else { continue };
            if columns.iter().any(|column| column.name == name) {
                name += &format!("_{level}");
            }
            columns.push(PartitionColumn { name, level, is_keyed: folder.key.is_some() });
        }
        columns
    }

    /// Whether an engine can find the partitions by their `key=value` folders.
    fn is_discoverable(&self) -> bool {
        self.folders.iter().all(|folder| folder.key.is_some())
    }

    /// Each sampled partition's path, and its value for each partition column.
    fn sampled_partitions(&self) -> impl Iterator<Item = (&str, Vec<String>)> {
        let columns = self.partition_columns();
        self.partitions.iter().map(move |path| {
            let value = |column: &PartitionColumn| {
                let folder = path.split('/').nth(column.level).unwrap_or_default();
                let value = folder.split_once('=').map_or(folder, |(_, value)| value);
                percent_decode_str(value).decode_utf8_lossy().into_owned()
            };
            (path.as_str(), columns.iter().map(value).collect())
        })
    }

    /// What the files hold, as they have it.
    fn fields(&self, script: &mut Script) -> Result<Fields, String> {
        let Layout { format, columns, extra_column, field, .. } = self.layout;
        if self.has_lines() {
            return Ok(vec![(field.clone().unwrap_or_else(|| "record".to_owned()), Type::Text)]);
        }
        if *format == Format::Parquet {
            let declared = columns.iter().map(|column| (column.name.clone(), column.kind.into()));
            return Ok(declared.chain([(extra_column.clone(), Type::Json)]).collect());
        }
        if self.sampled.is_cut_short() {
            script.notes.push("The records have too many different keys for each to get a column.".to_owned());
        }
        match self.sampled.fields.is_empty() {
            true => {
                Err("no record with a field was found to take the columns from; put one in a source's file".to_owned())
            }
            false => Ok(self.sampled.fields.clone()),
        }
    }

    /// Those of `fields` that can be columns beside the partition columns.
    fn columns(&self, fields: &Fields, script: &mut Script) -> Fields {
        let (mut columns, partition_columns) = (script.distinct(fields), self.partition_columns());
        columns.retain(|(name, _)| {
            let is_taken = partition_columns.iter().any(|column| same_name(column.name.as_bytes(), name.as_bytes()));
            if is_taken {
                script.leave_out(name, "a partition column has its name");
            }
            !is_taken
        });
        columns
    }
}

fn column_list(lines: &[String]) -> Result<String, String> {
    match lines {
        [] => Err("the files have no field that can be a column".to_owned()),
        _ => Ok(format!("(\n  {}\n)", lines.join(",\n  "))),
    }
}

fn joined(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

fn double_quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// For standard SQL, where a backslash means nothing.
fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// For Hive, Spark and Databend.
fn escaped_literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'").replace('\n', "\\n").replace('\r', "\\r"))
}

#[cfg(test)]
mod tests;
