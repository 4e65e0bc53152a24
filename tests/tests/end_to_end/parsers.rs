//! The built-in parsers and enrichers. Their vector code and the host's zones meet only here.

use std::time::{SystemTime, UNIX_EPOCH};

use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::Site;
use edgebus_tests::workload::{Lines, Workload};
use serde_json::{Value, json};

const EPOCH_LABEL: &str = "[[app.game.enricher]]\nuse = 'labels'\nevent_time = 'at'\ntime_format = 'epoch'";

/// A site whose sink takes records as they are. `parser` may go on to enrichers' tables.
fn parsing(parser: &str, log: impl AsRef<[u8]>) -> Site {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']", &format!("te_format = false\n[app.game.parser]\n{parser}"));
    site.write("a.log", log);
    site
}

fn generated(lines: Lines) -> String {
    let mut text = Vec::new();
    Workload::of(lines).write(&mut text, 3000).unwrap();
    String::from_utf8(text).unwrap()
}

fn event_times(site: &Site) -> Vec<u64> {
    site.receiver.values().iter().map(|record| record["at"].as_u64().unwrap()).collect()
}

#[test]
fn csv_rows_become_te_events() {
    let site = Site::with(Receiver::start());
    site.configure(
        "paths = ['logs/*']",
        "add_uuid = false
        [app.game.parser]
        use = 'csv'
        schema = '#account_id string, #time date, price float, items list'
        time_zone = 'Asia/Shanghai'
        [[app.game.enricher]]
        use = 'labels'
        labels = { '#type' = 'track', '#event_name' = 'buy' }",
    );
    site.write(
        "a.csv",
        "\u{feff}Account_ID,Time,Price,Items\r\n深,2026-03-14T01:00:00Z,1.10,\"a,b\"\r\n,,,\r\nb,,free,\r\n",
    );
    let log = site.finish(site.start(), 1);
    let expected = concat!(
        r##"{"#account_id":"深","#time":"2026-03-14 09:00:00","#event_name":"buy","#type":"track","##,
        r##""properties":{"price":1.10,"items":["a","b"],"#zone_offset":8}}"##
    );
    assert_eq!(site.receiver.records(), [expected]);
    assert_eq!(site.dead_letters("intake")[0]["reason"], "column 3, `price`, is not a float");
    assert!(!log.contains("free"), "{log}");
}

#[test]
fn an_access_log_is_cut_into_typed_columns() {
    let text = generated(Lines::Access);
    let parser = r#"use = 'regex'
        pattern = '^(\S+) \S+ (\S+) \[([^\]]+)\] "(\S+) [^=]+=(\d+) \S+" (\d+) (\d+) "([^"]*)" "([^"]*)"$'
        schema = 'ip string,user string,time date,method string,seq int,status int,bytes int,from string,agent string'
        time_zone = '+08:00'"#;
    let site = parsing(parser, &text);
    site.finish(site.start(), 3000);
    for ((line, found), seq) in text.lines().zip(site.receiver.values()).zip(0..) {
        let (words, quoted): (Vec<_>, Vec<_>) = (line.split(' ').collect(), line.split('"').collect());
        let number = |word: &str| word.parse::<u32>().unwrap();
        let expected = json!({
            "ip": words[0], "user": words[2], "time": format!("2026-03-14 {}", &words[3][13..]), "#zone_offset": 8,
            "method": words[5][1..], "seq": seq, "status": number(words[8]), "bytes": number(words[9]),
            "from": quoted[3], "agent": quoted[5],
        });
        assert_eq!(found, expected);
    }
}

#[test]
fn any_text_in_a_cell_stays_text() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut cell = || -> String {
        let pieces = ["a", "bcdefg", "\"", "\\", "\t", "\u{1}", "\u{7f}", "深", "©", "😀", " "];
        (0..random.u8(..30)).map(|_| random.choice(pieces).unwrap()).chain(["."]).collect()
    };
    let rows: Vec<_> = (0..3000).map(|_| [cell(), cell()]).collect();
    let text: String = rows.iter().map(|row| row.join("¦") + "\n").collect();
    let site = parsing("use = 'splitter'\nseparator = '¦'\nschema = ['x string', 'y string']", text);
    site.finish(site.start(), rows.len());
    assert!(site.receiver.values() == rows.iter().map(|[x, y]| json!({"x": x, "y": y})).collect::<Vec<_>>());
}

#[test]
fn f15_a_column_parser_sets_a_stray_byte_aside_and_names_the_encoding() {
    let site = parsing("use = 'csv'\nschema = 'a string'", b"tea\ncaf\xe9\n");
    site.finish(site.start(), 1);
    assert!(site.dead_letters("intake")[0]["reason"].as_str().unwrap().contains("`encoding`"));
}

#[test]
fn f37_skipped_and_repeated_local_times_are_kept_on_a_machine_without_zone_files() {
    let parser = format!("use = 'raw'\ntime_pattern = '^.{{16}}'\ntime_zone = 'America/New_York'\n{EPOCH_LABEL}");
    let site = parsing(&parser, "2026-03-08 02:30 skipped\n2026-11-01 01:30 repeated\n");
    std::fs::create_dir(site.path("zones")).unwrap();
    site.finish(site.start_with(site.command("run").env("TZDIR", site.path("zones"))), 2);
    // 07:30 and 05:30 UTC.
    assert_eq!(event_times(&site), [1_772_955_000, 1_793_511_000]);
}

#[test]
fn f38_a_date_without_a_year_is_never_far_in_the_future() {
    const DAY: u64 = 86_400;
    let parser = format!("use = 'raw'\ntime_pattern = '^.{{15}}'\ntime_zone = 'UTC'\n{EPOCH_LABEL}");
    let site = parsing(&parser, "Dec 31 23:59:59 last\nJul  1 23:59:59 summer\n");
    site.finish(site.start(), 2);
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    for time in event_times(&site) {
        assert!(time % DAY == DAY - 1 && (now - 366 * DAY..=now + DAY).contains(&time), "{time} at {now}");
    }
}

#[test]
fn a_record_without_a_time_is_kept_and_counted() {
    let site = parsing(&format!("use = 'json'\ntime_field = 't'\n{EPOCH_LABEL}"), "{\"t\":1000000000}\n{}\n");
    let log = site.finish(site.start(), 2);
    assert!(matches!(event_times(&site)[..], [1_000_000_000, now] if now > 1_700_000_000));
    assert!(log.contains("in all, 1 records got the time of reading, as their event time is missing"), "{log}");
}

#[test]
fn enrichers_run_in_turn() {
    let text = generated(Lines::Te { with_uuid: true });
    let stages = "use = 'json'
        [[app.game.enricher]]
        use = 'route'
        field = '#event_name'
        map = { login = 'other' }
        default = 'game'
        [[app.game.enricher]]
        use = 'filter'
        keep = [{ field = 'is_vip', equals = true }, { field = 'city', matches = '^[S深]' }]
        [[app.game.enricher]]
        use = 'fields'
        remove = ['hero.power']
        mask = ['#ip']
        rename = { note = 'remark' }
        [[app.game.enricher]]
        use = 'labels'
        file = 'file'
        offset = 'offset'";
    let site = parsing(stages, &text);
    let (mut expected, mut offset) = (Vec::new(), 0);
    for line in text.lines() {
        let mut event: Value = serde_json::from_str(line).unwrap();
        event["#ip"] = json!("***");
        let is_own = event["#event_name"] != "login";
        let properties = &mut event["properties"];
        properties["hero"].as_object_mut().unwrap().remove("power");
        properties["remark"] = properties.as_object_mut().unwrap().remove("note").unwrap();
        (properties["file"], properties["offset"]) = (json!(site.log("a.log")), json!(offset));
        if is_own && properties["is_vip"] == true && properties["city"].as_str().unwrap().starts_with(['S', '深']) {
            expected.push(event);
        }
        offset += line.len() + 1;
    }
    site.finish(site.start(), expected.len());
    assert!(expected.len() > 100 && site.receiver.values() == expected);
}

#[test]
fn a_mistake_in_a_parsers_settings_stops_the_start() {
    let refusal = parsing("use = 'regex'\npattern = '(a)(?=b)'\nschema = 'a int'", "").refusal();
    assert!(refusal.contains("at character 4: lookahead and lookbehind are not supported"), "{refusal}");
}

#[test]
fn each_files_header_gives_its_order_through_a_restart_and_a_replay() {
    let site = Site::tailing("*");
    let configure = |kind: &str| {
        let parser = format!("[app.game.parser]\nuse = 'csv'\nschema = 'from string, to string, n {kind}'");
        site.configure("paths = ['logs/*']", &format!("te_format = false\n{parser}"));
    };
    configure("int");
    site.write("a.csv", "from,to,n\nA,B,1\n");
    site.write("b.csv", "\u{feff}\"N\",\"To\",From\r\n2,B,A\r\n");
    site.run("run --once").says(0, &[]);
    site.write("b.csv", "3,B,A\r\n4.5,B,A\r\n");
    site.run("run --once").says(1, &["1 record set aside"]);
    configure("float");
    site.run("dead-letters replay").says(0, &[]);
    site.run("run --once").says(0, &[]);
    let mut records = site.receiver.records();
    records.sort();
    assert_eq!(records, ["1", "2", "3", "4.5"].map(|n| format!(r#"{{"from":"A","to":"B","n":{n}}}"#)));
}

#[test]
fn a_quoted_cell_that_is_written_in_two_halves_stays_whole_through_a_stop() {
    let site = Site::tailing("*");
    site.configure(
        "paths = ['logs/*']",
        "te_format = false\n[app.game.parser]\nuse = 'csv'\nschema = 'seq int, note string'",
    );
    site.write("a.csv", "0,plain\n1,\"first\n");
    site.expect(site.start(), 0..1);
    site.write("a.csv", "\nsecond\"\n2,\"stray\n3,\"next\"\n");
    site.expect(site.start(), [0, 1, 3]);
    assert_eq!(site.receiver.values()[1]["note"], "first\n\nsecond");
    assert_eq!(site.dead_letters("intake")[0]["record"], "2,\"stray");
}
