//! Databend: a table, a stage, and a task that moves the files into the table.

use edgebus_record::same_name;

use super::infer::{Fields, Type};
use super::{Script, Table, column_list, double_quoted, escaped_literal};
use crate::layout::Format;
use crate::partition::NO_VALUE;
use crate::store::Location;

const PURGE_SETTING: &str = "purge_duplicated_files_in_copy";

pub fn write(table: &Table<'_>, script: &mut Script) -> Result<(), String> {
    let file_format = match table.layout.format {
        Format::Ndjson => "TYPE = NDJSON, COMPRESSION = AUTO",
        Format::Parquet => "TYPE = PARQUET",
        Format::Text | Format::SequenceFile => {
            return Err("Databend needs the format ndjson or parquet".to_owned());
        }
    };
    let (mut columns, mut values) = (Vec::new(), Vec::new());
    let (fields, wrapped) = unwrapped(table, script)?;
    let fields = script.distinct(&fields);
    for (name, kind) in fields.iter().cloned() {
        // It would escape a closing quote, and is not always read as an escape.
        if name.contains('\\') {
            script.leave_out(&name, "its name has a backslash");
            continue;
        }
        columns.push(format!("{} {}", double_quoted(&name), type_name(&kind, table.layout.format)));
        values.push(match (table.layout.format, &table.layout.wrap) {
            (Format::Parquet, _) if kind == Type::Json => format!("parse_json({})", double_quoted(&name)),
            (Format::Parquet, _) => double_quoted(&name),
            (_, Some(wrap)) if wrapped.contains(&name) => {
                format!("$1[{}][{}]", escaped_literal(wrap), escaped_literal(&name))
            }
            _ => format!("$1[{}]", escaped_literal(&name)),
        });
    }
    // A record's own field wins, since the path has its value escaped, and the file is deleted after the load.
    let is_field = |name: &str| fields.iter().any(|(field, _)| same_name(field.as_bytes(), name.as_bytes()));
    for column in table.partition_columns().into_iter().filter(|column| !is_field(&column.name)) {
        let folder = format!("split_part(metadata$filename, '/', -{})", table.folders.len() - column.level + 1);
        let value = if column.is_keyed { format!("split_part({folder}, '=', 2)") } else { folder };
        columns.push(format!("{} VARCHAR", double_quoted(&column.name)));
        values.push(format!("nullif({value}, '{NO_VALUE}')"));
    }

    let name = table.quoted_name(double_quoted);
    // A stage's name cannot be quoted after its `@`.
    let plain = table.name.to_ascii_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let (stage, task) = (format!("stage_{plain}"), format!("load_{plain}"));
    script.statement("", &format!("CREATE TABLE IF NOT EXISTS {name} {}", column_list(&columns)?));
    let (comment, url, connection) = connection(table);
    let (url, connection) = (escaped_literal(&url), column_list(&connection)?);
    script.statement(comment, &format!("CREATE STAGE IF NOT EXISTS {stage}\nURL = {url}\nCONNECTION = {connection}"));
    script.statement(
        "After a crash, edgebus may store a file again that was loaded and purged. Databend skips it by its name,\n\
         but only for a day. With this setting it removes the file too, so that it is never loaded twice.",
        &format!("SET GLOBAL {PURGE_SETTING} = 1"),
    );
    let copy = format!(
        "COPY INTO {name} FROM (\n  SELECT\n    {}\n  FROM @{stage}/\n)\nPATTERN = '(.*/)?[^./_][^/]*'\n\
         FILE_FORMAT = ({file_format})\nPURGE = TRUE",
        values.join(",\n    ")
    );
    script.statement("PURGE deletes each file once it is loaded, so no other engine can read it afterwards.", &copy);
    script.statement(
        "Tasks need Databend Cloud or an enterprise licence. Without them, run the COPY from cron.",
        &format!("CREATE TASK IF NOT EXISTS {task}\nWAREHOUSE = 'default'\nSCHEDULE = 1 MINUTE\nAS {copy}"),
    );
    script.statement("A new task is suspended.", &format!("ALTER TASK {task} RESUME"));
    Ok(())
}

/// The fields with those inside `wrap` lifted out of it, and the names of those.
fn unwrapped(table: &Table<'_>, script: &mut Script) -> Result<(Fields, Vec<String>), String> {
    let mut fields = table.fields(script)?;
    let Some((_, Type::Object(inner))) = fields.first().filter(|_| table.layout.wrap.is_some()).cloned() else {
        return Ok((fields, Vec::new()));
    };
    let names = inner.iter().map(|(name, _)| name.clone()).collect();
    fields.splice(..1, inner);
    Ok((fields, names))
}

/// A comment, the URL and the options.
fn connection(table: &Table<'_>) -> (&'static str, String, Vec<String>) {
    match &table.location {
        Location::S3 { endpoint, region, is_virtual_host } => {
            let mut options =
                vec!["ACCESS_KEY_ID = '<access key>'".to_owned(), "SECRET_ACCESS_KEY = '<secret key>'".to_owned()];
            options.extend(endpoint.iter().map(|endpoint| format!("ENDPOINT_URL = {}", escaped_literal(endpoint))));
            options.extend(region.iter().map(|region| format!("REGION = {}", escaped_literal(region))));
            options.extend(is_virtual_host.then(|| "ENABLE_VIRTUAL_HOST_STYLE = 'true'".to_owned()));
            ("Put in your keys.", table.url(), options)
        }
        Location::Hdfs { http, .. } => {
            let (scheme, authority) = http.split_once("://").unwrap_or_default();
            (
                "",
                format!("webhdfs://{authority}/{}", table.root.folder),
                vec![format!("HTTPS = '{}'", scheme == "https")],
            )
        }
    }
}

fn type_name(kind: &Type, format: Format) -> &'static str {
    match kind {
        Type::Bool => "BOOLEAN",
        Type::Int => "BIGINT",
        Type::Float => "DOUBLE",
        Type::Time => "TIMESTAMP",
        Type::Unknown | Type::Text => "VARCHAR",
        Type::List(_) if format == Format::Parquet => "ARRAY(VARCHAR)",
        Type::List(_) | Type::Object(_) | Type::Json => "VARIANT",
    }
}
