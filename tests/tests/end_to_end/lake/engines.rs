//! The docs' examples against MinIO, with the answers of real query engines as the proof.

use edgebus_tests::docs::example;
use edgebus_tests::hdfs::Hdfs;
use edgebus_tests::lake::{Engine, Minio, statements};
use edgebus_tests::site::Site;
use serde_json::{Value, json};

use super::*;

const DATABEND_PAGE: &str = "s3-databend.md";
const HIVE_PAGE: &str = "hive-partitions.md";
const HIVE_BUCKET: &str = "mybucket-1250000000";
/// Every type, a number that a double would round, keys that need quotes, and a value that fits no column.
const RICH_LINES: &str = r##"{"user_id":9007199254740993,"event":"深 \"a\"","timestamp":"2024-12-07T20:00:00.25Z","amount":1.5,"is_vip":true,"tags":["a",null],"order":{"id":7},"te":{"#os":"iOS"}}
{"user_id":2,"timestamp":"2024-12-08T20:00:00Z","amount":2,"tags":[],"odd key":"x"}
"##;

/// `more` is further lines for the sink.
fn hive_site(minio: &Minio, folder: &str, more: &str) -> Site {
    let (endpoint, folder) = (minio.endpoint(), format!("/{folder}/\""));
    let stand_ins = [("https://cos.ap-guangzhou.myqcloud.com", &*endpoint), ("/logs/\"", &*folder)];
    let site = site_with(&(example(HIVE_PAGE, "toml", 0, &stand_ins) + more));
    site.write("a.log", RICH_LINES.to_owned() + &lines(0..3000));
    run_once(&site);
    site
}

fn parquet_settings() -> String {
    example(HIVE_PAGE, "toml", 1, &[])
}

fn days() -> Value {
    json!([["20241208", 1001], ["20241209", 1001], ["20241210", 1000]])
}

#[test]
#[ignore = "needs MinIO and Databend"]
fn databend_loads_exactly_the_rows_written() {
    let minio = Minio::with_bucket("mybucket");
    let block = |language| example(DATABEND_PAGE, language, 0, &[("http://127.0.0.1:9000", &minio.endpoint())]);
    let (site, databend) = (site_with(&block("toml")), Engine::start("databend", &minio.endpoint()));
    let script = statements(&block("sql"));
    let (copy, setup) = script.split_last().unwrap();
    setup.iter().for_each(|statement| drop(databend.run(statement.as_str())));
    run(&site, "server").says(0, &["takes uploads", "can be removed"]);

    let mut expected = Vec::new();
    for users in [0..1000, 1000..1500] {
        for user in users {
            let (event, second) = (["login", "purchase"][user % 2], user % 60);
            let time = format!("2024-12-08T10:00:{second:02}Z");
            site.write(
                "app.log",
                format!("{{\"user_id\": {user}, \"event\": \"{event}\", \"timestamp\": \"{time}\"}}\n"),
            );
            expected.push(json!([event, 1_733_652_000 + second, user]));
        }
        run_once(&site);
        let keys = minio.mirror().1;
        assert!(keys.len() == 1 && is_named(&keys[0], "logs/", ".log.gz"), "{keys:?}");
        databend.run(copy.as_str());
        let rows = databend.run("SELECT event, to_unix_timestamp(timestamp), user_id FROM logs ORDER BY user_id");
        assert_eq!(rows, json!(expected));
        assert_eq!((minio.mirror().1.len(), minio.unfinished_uploads()), (0, 0));
    }
}

#[test]
#[ignore = "needs MinIO and Databend"]
fn databend_runs_the_printed_statements() {
    let minio = Minio::with_bucket(HIVE_BUCKET);
    let databend = Engine::start("databend", &minio.endpoint());
    for (table, more) in [("plain", ""), ("wrapped", "wrap = 'log'"), ("typed", &parquet_settings())] {
        for statement in ddl(&hive_site(&minio, table, &format!("region = 'us-east-1'\n{more}")), "databend", table) {
            match statement.contains(" TASK ") {
                // The embedded engine parses these, but has no scheduler.
                true => drop(databend.run(format!("EXPLAIN SYNTAX {statement}"))),
                false => drop(databend.run(statement)),
            }
        }
        assert_eq!(databend.run(format!("SELECT dt, count(1) FROM {table} GROUP BY dt ORDER BY dt")), days());
        let first = format!("SELECT user_id, event, amount, is_vip, \"__TIMESTAMP__\" FROM {table} WHERE user_id > 2");
        assert_eq!(databend.run(first), json!([[9007199254740993u64, "深 \"a\"", 1.5, true, 1733601600250u64]]));
    }
}

#[test]
#[ignore = "needs MinIO, HDFS and Spark"]
fn spark_runs_the_printed_statements_and_counts_each_day() {
    let minio = Minio::with_bucket(HIVE_BUCKET);
    let (spark, hdfs) = (Engine::start("spark", &minio.endpoint()), Hdfs::start());
    let query = statements(&example(HIVE_PAGE, "sql", 0, &[])).remove(0);
    let count_days = |site: &Site, dialect: &str, table: &str| {
        ddl(site, dialect, table).into_iter().for_each(|statement| drop(spark.run(statement)));
        spark.run(query.replace("logs", table))
    };
    let (json, parquet) = (hive_site(&minio, "logs", ""), hive_site(&minio, "typed", &parquet_settings()));
    for (site, dialect, table) in [
        (&json, "hive", "logs"),
        (&json, "spark", "own"),
        (&parquet, "hive", "typed"),
        (&parquet, "spark", "own_typed"),
    ] {
        assert_eq!(count_days(site, dialect, table), days(), "{table}");
        let columns = "user_id, event, amount, is_vip, tags, unix_millis(timestamp(timestamp)), `__TIMESTAMP__`";
        let time = 1733601600250u64;
        assert_eq!(
            spark.run(format!("select {columns} from {table} where user_id > 2 and `__FILENAME__` like '%a.log'")),
            json!([[9007199254740993u64, "深 \"a\"", 1.5, true, ["a", null], time, time]]),
            "{table}"
        );
    }
    assert_eq!(spark.run("select `order`.id, te['#os'] from logs where user_id > 2"), json!([[7, "iOS"]]));

    // Folders that no repair finds, with values that have to be escaped.
    let ports = hdfs.namenodes[0];
    for (table, format) in [("sequences", "sequencefile"), ("lines", "text")] {
        let site = site_with(&config(&format!(
            "use = 'hdfs'\nurl = 'hdfs://127.0.0.1:{}/{table}'\nhttp_port = {}\nformat = '{format}'\nfield = 'seq'\n\
             partition = 'dt=%{{dt}}/%Y'",
            ports.rpc, ports.http
        )));
        site.write("a.log", lines(0..3).replace('}', r#","dt":"a:b/c'd"}"#));
        run_once(&site);
        assert_eq!(count_days(&site, "spark", table), json!([["a:b/c'd", 3]]));
        assert_eq!(spark.run(format!("select seq from {table} order by seq")), json!([["0"], ["1"], ["2"]]));
    }
}

#[test]
#[ignore = "needs MinIO and DuckDB"]
fn duckdb_reads_parquet_with_the_right_types() {
    let minio = Minio::with_bucket(HIVE_BUCKET);
    let duckdb = Engine::start("duckdb", &minio.endpoint());
    for (table, more) in [("typed", &*parquet_settings()), ("plain", "")] {
        // DuckDB would download its S3 extension, so it reads a copy of the bucket and gets no secret.
        let view = ddl(&hive_site(&minio, table, more), "duckdb", table).remove(1);
        duckdb.run(view.replace(&format!("s3://{HIVE_BUCKET}"), minio.mirror().0.to_str().unwrap()));
        assert_eq!(duckdb.run(format!("select dt, count(1) from {table} group by dt order by dt")), days());
        assert_eq!(
            duckdb.run(format!("select user_id, event, epoch_ms(timestamp), amount, is_vip, tags from {table} where user_id > 1 order by 1")),
            json!([
                [2, null, 1733688000000u64, 2.0, null, []],
                [9007199254740993u64, "深 \"a\"", 1733601600250u64, 1.5, true, ["a", null]]
            ])
        );
    }
    assert_eq!(
        duckdb.run("select string_agg(column_type, ', ') from (describe typed)")[0][0],
        "BIGINT, VARCHAR, TIMESTAMP WITH TIME ZONE, DOUBLE, BOOLEAN, VARCHAR[], VARCHAR, VARCHAR, BIGINT, JSON, VARCHAR"
    );
    assert_eq!(duckdb.run("select extra from typed where user_id = 2"), json!([[r#"{"odd key":"x"}"#]]));
}

#[test]
#[ignore = "needs MinIO"]
fn minio_accepts_the_signatures_parts_checksums_and_headers() {
    let minio = Minio::with_bucket("mybucket");
    let site = site_with(&s3_config(
        &format!("http://store.test:{}", minio.address.port()),
        "addressing = 'virtual'\nhosts = { 'mybucket.store.test' = '127.0.0.1' }\npartition = 'k=%{k}'\nchecksum = true\n\
         compression = 'none'\npart_size = '5MiB'\nstorage_class = 'REDUCED_REDUNDANCY'\nencryption = 'AES256'",
    ));
    site.write("a.log", long_lines(0..1200) + &line(1200).replace('}', r#","k":"../a b+c&d=é%~*"}"#));
    let log = run_once(&site);
    let texts = minio.texts();
    assert_once_each(texts.values(), 1201, &log);
    let expected = [("logs/k=..%2Fa b+c&d%3Dé%25~%2A/", false), ("logs/k=__HIVE_DEFAULT_PARTITION__/", true)];
    for (key, (folder, has_parts)) in texts.keys().zip(expected) {
        let head = &minio.call("head_object", json!({ "Key": key, "ChecksumMode": "ENABLED" }))[0];
        assert!(is_named(key, folder, ".log") && head["ChecksumSHA256"].is_string(), "{key} {head}");
        assert_eq!(head["ETag"].as_str().unwrap().ends_with("-3\""), has_parts);
        assert_eq!(
            ["ContentType", "StorageClass", "ServerSideEncryption"].map(|name| head[name].as_str().unwrap()),
            ["application/x-ndjson", "REDUCED_REDUNDANCY", "AES256"]
        );
    }
    let refused = site.run_with(with_keys(&site, "server").env("AWS_SECRET_ACCESS_KEY", "another-secret"));
    assert!(refused.problems()[0].contains("SignatureDoesNotMatch"), "{}", refused.text);
}
