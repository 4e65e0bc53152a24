//! Trino, with its Hive connector.

use super::hive::struct_members;
use super::infer::{Fields, Type};
use super::{Script, Table, column_list, double_quoted, joined, literal};
use crate::layout::Format;

pub fn write(table: &Table<'_>, script: &mut Script) -> Result<(), String> {
    let (format, keys) = (table.layout.format, table.partition_columns());
    let fields = table.fields(script)?;
    let mut columns = typed(table.columns(&fields, script), format == Format::Ndjson, script);
    columns.extend(keys.iter().map(|key| format!("{} varchar", double_quoted(&key.name))));
    let format = match format {
        Format::Ndjson => "JSON",
        Format::Text => "TEXTFILE",
        Format::SequenceFile => "SEQUENCEFILE",
        Format::Parquet => "PARQUET",
    };
    let key_names = format!("ARRAY[{}]", joined(keys.iter().map(|key| literal(&key.name))));
    let location = literal(&(table.url() + table.fixed_path()));
    let mut properties = vec![format!("format = '{format}'"), format!("external_location = {location}")];
    properties.extend((!keys.is_empty()).then(|| format!("partitioned_by = {key_names}")));
    let (name, columns, properties) =
        (table.quoted_name(double_quoted), column_list(&columns)?, column_list(&properties)?);
    script.statement(
        "In a catalog of the Hive connector.",
        &format!("CREATE TABLE IF NOT EXISTS {name} {columns}\nWITH {properties}"),
    );

    let mut parts = table.name.rsplit('.');
    let (own, schema) = (parts.next().map(literal).unwrap_or_default(), parts.next());
    let target = format!("{}, {own}", literal(schema.unwrap_or("default")));
    let mut comment = "A new partition is invisible until it is added like this.".to_owned();
    comment.extend(schema.is_none().then_some(" The first argument is the table's schema."));
    if !keys.is_empty() && table.is_discoverable() {
        script.statement(&comment, &format!("CALL system.sync_partition_metadata({target}, 'ADD')"));
    } else if !keys.is_empty() {
        comment += "\nThis needs hive.allow-register-partition-procedure=true.";
        for (path, values) in table.sampled_partitions() {
            let (values, location) =
                (joined(values.iter().map(|value| literal(value))), literal(&(table.url() + path)));
            let call = format!("CALL system.register_partition({target}, {key_names}, ARRAY[{values}], {location})");
            script.statement(&std::mem::take(&mut comment), &call);
        }
    }
    Ok(())
}

fn typed(fields: Fields, is_json: bool, script: &mut Script) -> Vec<String> {
    let mut typed = Vec::new();
    for (name, kind) in fields {
        match type_name(&kind, is_json, script) {
            Some(kind) => typed.push(format!("{} {kind}", double_quoted(&name))),
            None => script.leave_out(&name, "Trino has no one type for its values"),
        }
    }
    typed
}

fn type_name(kind: &Type, is_json: bool, script: &mut Script) -> Option<String> {
    Some(match kind {
        Type::Bool => "boolean".to_owned(),
        Type::Int => "bigint".to_owned(),
        Type::Float => "double".to_owned(),
        Type::Time if !is_json => "timestamp".to_owned(),
        Type::Json if is_json => return None,
        Type::Unknown | Type::Time | Type::Text | Type::Json => "varchar".to_owned(),
        Type::List(element) => format!("array({})", type_name(element, is_json, script)?),
        Type::Object(fields) => {
            let Some(members) = struct_members(fields, script) else { return Some("map(varchar, varchar)".to_owned()) };
            let typed = typed(members, is_json, script);
            return (!typed.is_empty()).then(|| format!("row({})", typed.join(", ")));
        }
    })
}
