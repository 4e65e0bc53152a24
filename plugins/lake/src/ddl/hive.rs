//! Hive and Spark.

use super::infer::{Fields, Type};
use super::{Script, Table, column_list, escaped_literal, joined};
use crate::layout::Format;
use crate::store::Location;

const JSON_SERDE: &str = "org.apache.hive.hcatalog.data.JsonSerDe";
const LINE_SERDE: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";

#[derive(Clone, Copy, PartialEq)]
enum Reader {
    /// It fails on an object in a string column.
    HiveJson,
    SparkJson,
    Typed,
}

pub fn hive(table: &Table<'_>, script: &mut Script) -> Result<(), String> {
    let lines = format!(
        "ROW FORMAT SERDE '{LINE_SERDE}'\nWITH SERDEPROPERTIES ('serialization.last.column.takes.rest' = 'true')\nSTORED AS"
    );
    let (reader, comment, storage) = match table.layout.format {
        Format::Ndjson => (
            Reader::HiveJson,
            "The SerDe is in hive-hcatalog-core.jar, which may need an ADD JAR.",
            format!("ROW FORMAT SERDE '{JSON_SERDE}'\nSTORED AS TEXTFILE"),
        ),
        Format::Text => (Reader::Typed, "", format!("{lines} TEXTFILE")),
        Format::SequenceFile => (Reader::Typed, "", format!("{lines} SEQUENCEFILE")),
        Format::Parquet => (Reader::Typed, "", "STORED AS PARQUET".to_owned()),
    };
    let columns = column_list(&columns(table, reader, script)?)?;
    let keys = joined(table.partition_columns().iter().map(|column| format!("{} string", quoted(&column.name))));
    let partitioned = if keys.is_empty() { keys } else { format!("PARTITIONED BY ({keys})\n") };
    let (name, location) = (table.quoted_name(quoted), escaped_literal(&root_url(table)));
    script.statement(
        comment,
        &format!("CREATE EXTERNAL TABLE IF NOT EXISTS {name} {columns}\n{partitioned}{storage}\nLOCATION {location}"),
    );
    add_partitions(table, script);
    Ok(())
}

pub fn spark(table: &Table<'_>, script: &mut Script) -> Result<(), String> {
    let (reader, source) = match table.layout.format {
        Format::Ndjson => (Reader::SparkJson, "json"),
        Format::Text => (Reader::Typed, "text"),
        Format::Parquet => (Reader::Typed, "parquet"),
        // Spark has no source of its own for these.
        Format::SequenceFile => return hive(table, script),
    };
    let keys: Vec<_> = table.partition_columns().iter().map(|column| quoted(&column.name)).collect();
    let mut columns = columns(table, reader, script)?;
    columns.extend(keys.iter().map(|key| format!("{key} string")));
    let partitioned = if keys.is_empty() { String::new() } else { format!("PARTITIONED BY ({})\n", keys.join(", ")) };
    let (name, columns, location) =
        (table.quoted_name(quoted), column_list(&columns)?, escaped_literal(&root_url(table)));
    script.statement(
        "",
        &format!("CREATE TABLE IF NOT EXISTS {name} {columns}\nUSING {source}\n{partitioned}LOCATION {location}"),
    );
    add_partitions(table, script);
    Ok(())
}

fn add_partitions(table: &Table<'_>, script: &mut Script) {
    let (name, columns) = (table.quoted_name(quoted), table.partition_columns());
    if columns.is_empty() {
        return;
    }
    let mut comment = "These folders are not all key=value, so each new partition has to be added like this.";
    if table.is_discoverable() {
        script.statement("A new partition is invisible until this is run again.", &format!("MSCK REPAIR TABLE {name}"));
        comment = "On a large table, adding just the new partition is quicker.";
    }
    let examples = Vec::from_iter(table.sampled_partitions());
    let skipped = if table.is_discoverable() { examples.len().saturating_sub(1) } else { 0 };
    for (path, values) in &examples[skipped..] {
        let pairs = columns.iter().zip(values);
        let values =
            joined(pairs.map(|(column, value)| format!("{} = {}", quoted(&column.name), escaped_literal(value))));
        let location = escaped_literal(&(table_url(table) + path));
        script.statement(
            std::mem::take(&mut comment),
            &format!("ALTER TABLE {name} ADD IF NOT EXISTS PARTITION ({values}) LOCATION {location}"),
        );
    }
}

/// With the scheme of Hadoop's connector for the store.
fn table_url(table: &Table<'_>) -> String {
    let Location::S3 { endpoint, .. } = &table.location else { return table.url() };
    let scheme = match endpoint.as_deref().unwrap_or_default() {
        endpoint if endpoint.ends_with(".myqcloud.com") => "cosn",
        endpoint if endpoint.ends_with(".aliyuncs.com") => "oss",
        _ => "s3a",
    };
    table.url().replacen("s3", scheme, 1)
}

fn root_url(table: &Table<'_>) -> String {
    table_url(table) + table.fixed_path()
}

fn columns(table: &Table<'_>, reader: Reader, script: &mut Script) -> Result<Vec<String>, String> {
    let fields = table.fields(script)?;
    let fields = table.columns(&fields, script);
    Ok(typed(&fields, reader, script).into_iter().map(|(name, kind)| format!("{name} {kind}")).collect())
}

/// Each field's quoted name and type.
fn typed(fields: &Fields, reader: Reader, script: &mut Script) -> Vec<(String, String)> {
    let mut typed = Vec::new();
    for (name, kind) in fields {
        match type_name(kind, reader, script) {
            Some(_) if reader == Reader::HiveJson && name.contains([',', ':', ';', '.']) => {
                script.leave_out(name, "Hive allows no column this name");
            }
            // As the metastore has it. The SerDe matches keys in any case.
            Some(kind) if reader == Reader::HiveJson => typed.push((quoted(&name.to_lowercase()), kind)),
            Some(kind) => typed.push((quoted(name), kind)),
            None => script.leave_out(name, "Hive has no one type for its values"),
        }
    }
    typed
}

fn type_name(kind: &Type, reader: Reader, script: &mut Script) -> Option<String> {
    Some(match kind {
        Type::Bool => "boolean".to_owned(),
        Type::Int => "bigint".to_owned(),
        Type::Float => "double".to_owned(),
        Type::Time if reader != Reader::HiveJson => "timestamp".to_owned(),
        Type::Json if reader == Reader::HiveJson => return None,
        Type::Unknown | Type::Time | Type::Text | Type::Json => "string".to_owned(),
        Type::List(element) => format!("array<{}>", type_name(element, reader, script)?),
        Type::Object(fields) => return object_type(fields, reader, script),
    })
}

fn object_type(fields: &Fields, reader: Reader, script: &mut Script) -> Option<String> {
    let members = match reader {
        Reader::HiveJson => struct_members(fields, script),
        _ => Some(script.distinct(fields)).filter(|members| !members.is_empty()),
    };
    let Some(members) = members else { return Some("map<string, string>".to_owned()) };
    let members = joined(typed(&members, reader, script).into_iter().map(|(name, kind)| format!("{name}: {kind}")));
    (!members.is_empty()).then(|| format!("struct<{members}>"))
}

/// The fields that a struct can have in the metastore, which keeps its type as text without quotes.
/// `None` if a map of strings holds more of them.
pub fn struct_members(fields: &Fields, script: &mut Script) -> Option<Fields> {
    let is_plain = |(name, _): &(String, Type)| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if fields.is_empty() || (!fields.iter().all(is_plain) && fields.iter().all(|(_, kind)| kind.is_scalar())) {
        return None;
    }
    let (plain, odd): (Fields, Fields) = script.distinct(fields).into_iter().partition(is_plain);
    odd.iter().for_each(|(name, _)| script.leave_out(name, "the metastore allows no member of a struct this name"));
    Some(plain)
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
