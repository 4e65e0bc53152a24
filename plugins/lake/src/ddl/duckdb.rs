//! DuckDB: a view of the files.

use super::infer::Type;
use super::{Script, Table, column_list, double_quoted, joined, literal};
use crate::layout::Format;
use crate::partition::NO_VALUE;
use crate::store::Location;

pub fn write(table: &Table<'_>, script: &mut Script) -> Result<(), String> {
    let Location::S3 { endpoint, region, is_virtual_host } = &table.location else {
        return Err("DuckDB does not read HDFS; use hive, spark, trino or databend".to_owned());
    };
    let fields = table.fields(script)?;
    let fields = table.columns(&fields, script);
    let types = fields.iter().map(|(name, kind)| format!("{}: {}", literal(name), literal(&type_name(kind, script))));
    let types = format!("columns = {{{}}}", joined(types));
    let (function, options) = match table.layout.format {
        Format::Ndjson => ("read_json", format!("format = 'newline_delimited', {types}")),
        // In strict mode, one carriage return fails the whole query.
        Format::Text => (
            "read_csv",
            format!("auto_detect = false, strict_mode = false, delim = '', quote = '', escape = '', {types}"),
        ),
        Format::Parquet => ("read_parquet", "union_by_name = true".to_owned()),
        Format::SequenceFile => return Err("DuckDB does not read SequenceFiles; use hive, spark or trino".to_owned()),
    };

    let mut secret = vec!["TYPE s3".to_owned(), "KEY_ID '<access key>'".to_owned(), "SECRET '<secret key>'".to_owned()];
    secret.extend(region.iter().map(|region| format!("REGION {}", literal(region))));
    if let Some((scheme, authority)) = endpoint.as_ref().and_then(|endpoint| endpoint.split_once("://")) {
        secret.extend([format!("ENDPOINT {}", literal(authority)), format!("USE_SSL {}", scheme == "https")]);
    }
    secret.push(format!("URL_STYLE '{}'", if *is_virtual_host { "vhost" } else { "path" }));
    secret.push(format!("SCOPE {}", literal(&table.url())));
    let secret_name = double_quoted(&table.name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_"));
    script.statement("Put in your keys.", &format!("CREATE OR REPLACE SECRET {secret_name} {}", column_list(&secret)?));

    // Counting folders from the end serves every layout, and DuckDB's own detection only key=value.
    let mut columns: Vec<_> = fields.iter().map(|(name, _)| double_quoted(name)).collect();
    for column in table.partition_columns() {
        let folder = format!("string_split(edgebus_path, '/')[-{}]", table.folders.len() - column.level + 1);
        let value = if column.is_keyed { format!("split_part({folder}, '=', 2)") } else { folder };
        columns.push(format!("nullif(url_decode({value}), '{NO_VALUE}') AS {}", double_quoted(&column.name)));
    }
    let files = literal(&format!("{}{}*{}", table.url(), "*/".repeat(table.folders.len()), table.layout.ending));
    let (name, columns) = (table.quoted_name(double_quoted), columns.join(",\n  "));
    script.statement(
        "",
        &format!(
            "CREATE OR REPLACE VIEW {name} AS SELECT\n  {columns}\nFROM {function}(\n  {files},\n  {options},\n  \
             hive_partitioning = false, filename = 'edgebus_path'\n)"
        ),
    );
    Ok(())
}

fn type_name(kind: &Type, script: &mut Script) -> String {
    match kind {
        Type::Bool => "BOOLEAN".to_owned(),
        Type::Int => "BIGINT".to_owned(),
        Type::Float => "DOUBLE".to_owned(),
        Type::Time => "TIMESTAMPTZ".to_owned(),
        Type::Unknown | Type::Text => "VARCHAR".to_owned(),
        Type::Json => "JSON".to_owned(),
        Type::List(element) => type_name(element, script) + "[]",
        Type::Object(fields) => {
            let members = script.distinct(fields).into_iter();
            match joined(members.map(|(name, kind)| format!("{} {}", double_quoted(&name), type_name(&kind, script)))) {
                members if members.is_empty() => "JSON".to_owned(),
                members => format!("STRUCT({members})"),
            }
        }
    }
}
