use super::*;
use crate::advice::Census;
use crate::batch::Sorter;
use crate::layout::tests::layout;

fn script(dialect: &str, settings: &str, records: &[&str]) -> Result<String, String> {
    let layout = layout(settings);
    let (mut sorter, mut census, mut sampled) =
        (Sorter::new(&layout).unwrap(), Census::default(), Inference::default());
    for record in records {
        census.count(&mut sorter, record.as_bytes(), Some(0), 0);
        sampled.add(record.as_bytes());
    }
    let table = Table {
        name: "db.logs",
        layout: &layout,
        folders: &sorter.partitioner.folders,
        partitions: &census.partitions,
        sampled: &sampled,
        root: Root { space: "bucket".to_owned(), folder: "logs/".to_owned() },
        location: Location::S3 {
            endpoint: Some("https://cos.ap-x.myqcloud.com".to_owned()),
            region: None,
            is_virtual_host: true,
        },
    };
    statements(dialect, &table)
}

#[track_caller]
fn assert_has(script: Result<String, String>, parts: &[&str]) {
    let script = script.unwrap();
    assert!(parts.iter().all(|part| script.contains(part)), "{script}");
}

#[test]
fn trino_gets_a_hive_table_and_its_partitions() {
    let records = [r#"{"id":1,"a":{"b":[1.5]},"dt":0}"#];
    assert_has(
        script("trino", "{'partition':'dt=%Y','time_zone':'UTC'}", &records),
        &[
            "\"db\".\"logs\" (\n  \"id\" bigint,\n  \"a\" row(\"b\" array(double)),\n  \"dt\" varchar\n)",
            "external_location = 's3://bucket/logs/',\n  partitioned_by = ARRAY['dt']",
            "CALL system.sync_partition_metadata('db', 'logs', 'ADD');",
            "-- The field \"dt\" is left out",
        ],
    );
    assert_has(
        script("trino", "{'partition':'%Y/%m','time_zone':'UTC'}", &records),
        &["('db', 'logs', ARRAY['year', 'month'], ARRAY['1970', '01'], 's3://bucket/logs/1970/01/');"],
    );
}

#[test]
fn names_and_values_from_records_stay_text() {
    let records = [r#"{"a`\"'\\b":1,"x\n; drop":1,"A":1,"a":1,"p":"it's/\\"}"#];
    let notes = ["-- The field \"x\\n\\x3b drop\" is left out", "-- The field \"a\" is left out"];
    for (dialect, expected) in [
        ("hive", r"PARTITION (`k` = 'it\'s/\\') LOCATION 'cosn://bucket/logs/k=it%27s%2F%5C/'"),
        ("spark", "`a``\"'\\b` bigint"),
        ("databend", "its name has a backslash"),
        ("duckdb", r#"'a`"''\b': 'BIGINT'"#),
        ("trino", r#""a`""'\b" bigint"#),
    ] {
        assert_has(script(dialect, "{'partition':'k=%{p}'}", &records), &[expected, notes[0], notes[1]]);
    }
}

#[test]
fn what_cannot_be_described_is_an_error() {
    assert!(script("hive", "{}", &[]).unwrap_err().contains("no record"));
    assert!(script("duckdb", "{'format':'sequencefile'}", &[]).unwrap_err().contains("use hive"));
    assert!(script("mysql", "{}", &["{}"]).unwrap_err().contains("no dialect"));
}

#[test]
fn databend_takes_a_field_from_the_record_and_not_from_its_folder() {
    let script = script("databend", "{'partition':'a=%{a}'}", &[r#"{"a":"x/y","it's":1}"#]).unwrap();
    assert!(
        script.contains(r"$1['a'],") && script.contains(r"$1['it\'s']") && !script.contains("split_part"),
        "{script}"
    );
}
