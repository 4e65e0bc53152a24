use std::fs;

use super::file::read_text;
use super::*;

const BASIC: &str = "APPID=game1\nTAIL_FILE=/logs/log.*\nPUSH_URL=http://127.0.0.1:1/logbus\n";
const TOML: &str = "[app.game1.source.logs]\npaths = [\"/logs/log.*\"]\n[app.game1.sink.te]\nuse = \"receiver\"\nurl = \"http://127.0.0.1:1/logbus\"\n";

fn parse(name: &str, text: impl AsRef<[u8]>) -> Result<Config, ConfigError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    Config::parse(ConfigFile { path: Path::new("/etc/edgebus").join(name), text: read_text(file.path()).unwrap() })
}

/// All that a config decides, apart from its sources' names.
fn summary(name: &str, text: impl AsRef<[u8]>) -> String {
    let mut lines = Vec::new();
    for app in parse(name, text).unwrap().apps {
        let patterns: Vec<_> =
            app.sources.iter().flat_map(|source| &source.files.patterns).map(ToString::to_string).collect();
        lines.push(format!("{} {patterns:?}", app.id));
        let removals = app.sources.iter().filter_map(|source| source.removal);
        lines.extend(removals.map(|Removal { age, interval }| format!("{age:?} {interval:?}")));
        lines.push(format!("{} {}", app.parser.component, app.parser.settings));
        lines.extend(app.enrichers.iter().map(|enricher| enricher.settings.clone()));
        for SinkConfig { name, plugin, batch, interval, parallel, .. } in app.sinks {
            lines.push(format!("{name} {} {batch:?} {interval:?} {parallel}", plugin.settings));
        }
    }
    lines.join("\n")
}

#[test]
fn both_formats_give_one_model() {
    let logbus = "BATCH=500\nINTERVAL_SECONDS=60\nNUMTHREAD=2\nCOMPRESS_FORMAT=GZIP\nIS_ADD_UUID=False\nTE_FORMAT=true\n\
                  LABELS=site edge 7,#zone_offset 8\nPARSE_TYPE=json\nSCHEMA=\n";
    let toml = "batch = 500\ninterval = \"1m\"\nparallel = 2\ncompression = \"gzip\"\nadd_uuid = false\nte_format = true\n\
                [[app.game1.enricher]]\nuse = \"labels\"\nlabels = { site = \"edge 7\", \"#zone_offset\" = 8 }\n";
    assert_eq!(summary("logBus.conf", BASIC.to_owned() + logbus), summary("edgebus.toml", TOML.to_owned() + toml));
}

#[test]
fn commas_separate_apps_and_spaces_their_paths() {
    let text = "APPID=a, b\nTAIL_FILE=/a/dir_*/log.* \"/my logs/x,y\" ,\\\\\\\\b\\\\\\\\*.log here.log\nPUSH_URL=http://h/logbus";
    let summary = summary("logBus.conf", text);
    assert!(summary.contains(r#"a ["/a/dir_*/log.*", "/my logs/x,y"]"#), "{summary}");
    assert!(summary.contains(r#"b ["/b/*.log", "/etc/edgebus/here.log"]"#), "{summary}");
}

#[test]
fn a_file_as_editors_save_it_reads_as_the_clean_one() {
    let typed =
        "\u{feff}# 配置\r\n\r\n  appid = game1 \r\nTail_File=\t\"/logs/log.*\"\r\nPUSH_URL =http://127.0.0.1:1/logbus";
    let utf16: Vec<_> = typed.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let gbk_comment = [b"# \xc5\xe4\xd6\xc3\n", BASIC.as_bytes()].concat();
    for bytes in [typed.as_bytes(), &utf16, &gbk_comment, BASIC.replace('\n', "\r").as_bytes()] {
        assert_eq!(summary("logBus.conf", bytes), summary("logBus.conf", BASIC));
    }
    assert_eq!(summary("a.toml", format!("\u{feff}{}", TOML.replace('\n', "\r\n"))), summary("a.toml", TOML));
}

#[test]
fn quotes_around_labels_are_not_part_of_them() {
    let with = |labels: &str| summary("logBus.conf", format!("{BASIC}LABELS={labels}"));
    for quoted in [r#""a b,c d""#, r#""a" "b", c "d""#] {
        assert_eq!(with(quoted), with("a b,c d"));
    }
}

#[test]
fn an_error_shows_file_line_and_remedy() {
    let cases = [
        ("logBus.conf", "NUMTHREADS=2", ":4:1", "did you mean `NUMTHREAD`?"),
        ("logBus.conf", "BATCH=10 # small", ":4:7", "write only digits"),
        ("logBus.conf", "BATCH=0", ":4:7", "from 1 to"),
        ("logBus.conf", "IS_ADD_UUID=ture", ":4:13", "did you mean `true`?"),
        ("logBus.conf", "LABELS=a b,c", ":4:12", "LABELS=name value"),
        ("logBus.conf", r#"LABELS="a b","c d""#, ":4:8", "holds a quote"),
        ("logBus.conf", "APPID=a,b", ":2:11", "1 group of paths for 2 APPIDs"),
        ("logBus.conf", "APPID=a,A\nTAIL_FILE=x,y", ":4:9", "given twice"),
        ("logBus.conf", "PUSH_URL=http://${RECEIVER_URL}/logbus", ":4:10", "placeholder"),
        ("logBus.conf", "PUSH_URL=receiver/logbus", ":4:10", "https://host"),
        ("logBus.conf", "TAIL_FILE=/a/[x", ":4:11", "not a valid pattern"),
        ("logBus.conf", "KAFKA_TOPICS=t,u", ":4:14", "2 groups of topics for 1 APPID"),
        ("logBus.conf", "KAFKA_TOPICS=t", "", "KAFKA_SERVERS is missing"),
        ("logBus.conf", "PARSE_TYPE=csv", ":4:12", "csv needs SCHEMA"),
        ("logBus.conf", "UNIT_REMOVE=week", ":4:13", "day, hour"),
        ("logBus.conf", "LABELS=a ${EDGEBUS_UNSET}", ":4:10", "EDGEBUS_UNSET is not set"),
        ("a.toml", "[app.game1.source.b]\nremove_after = 7", ":7:16", "has no unit"),
        ("a.toml", "[route.all]\npaths = 'x'\ndefault = 'game2'", ":8:11", "did you mean `game1`?"),
        ("a.toml", "[route.logs]\npaths = 'x'", ":1:19", "a route has this name too"),
        ("a.toml", "timeout = \"soon\"", ":6:11", "\"500ms\""),
        ("a.toml", "[app.game1.source.b]\npath = \"x\"", ":7:1", "did you mean `paths`?"),
        ("a.toml", "[app.game1.source.b]\npaths = \"C:\\logs\"", ":7:", "single quotes"),
        ("a.toml", "[app.game1.source.b]\nencoding = \"chinese-ish\"", ":7:12", "gbk"),
        ("a.toml", "[app.game1.parser]\nuse = \"jsno\"", ":7:7", "did you mean `json`?"),
        ("a.toml", "[app.game2.source.b]\npaths = \"x\"", ":6:6", "a sink is missing"),
    ];
    for (name, added, place, remedy) in cases {
        let text = format!("{}{added}\n", if name == "a.toml" { TOML } else { BASIC });
        let error = parse(name, text).err().expect(added).to_string();
        assert!(error.contains(&format!("/etc/edgebus/{name}{place}")) && error.contains(remedy), "{error}");
    }
    assert!(parse("logBus.conf", "").err().unwrap().to_string().contains("APPID is missing"));
    let gbk_path = [BASIC.as_bytes(), b"TAIL_FILE=/\xc8\xd5\xd6\xbe/*"].concat();
    assert!(parse("logBus.conf", gbk_path).err().unwrap().to_string().contains("save the config file as UTF-8"));
}

#[test]
fn credentials_reach_neither_an_error_nor_the_plugin() {
    for line in [
        "PUSH_URL=ftp://me:hunter2@host/",
        "PUSH_URI=https://host/logbus?key=hunter2",
        "PUSH_URL: https://me:hunter2@host/?a=b",
    ] {
        let error = parse("logBus.conf", format!("{BASIC}{line}")).err().unwrap().to_string();
        assert!(!error.contains("hunter2"), "{error}");
    }
    assert!(
        summary("logBus.conf", format!("{BASIC}PUSH_URL=http://me:hunter2@host/x"))
            .contains(r#"{"url":"http://host/x"}"#)
    );
}

#[test]
fn a_parser_gets_the_keys_that_it_has_a_use_for() {
    let keys = "SCHEMA=#time date,a list\nSPLITTER=\t\nLIST_SPLITTER=\" \"\nFORMAT_REGEX=\"(\\d+) #(.*)\"\n";
    let with = |kind: &str| summary("logBus.conf", format!("{BASIC}{keys}PARSE_TYPE={kind}"));
    assert!(with("json").contains("json {}"));
    assert!(with("CSV").contains(r##"csv {"list_separator":" ","schema":"#time date,a list","separator":"\t"}"##));
    assert!(with("regex").contains(r#""pattern":"\"(\\d+) #(.*)\"","schema""#));
}

#[test]
fn files_are_removed_only_with_both_a_unit_and_a_count() {
    let with = |keys: &str| summary("logBus.conf", format!("{BASIC}{keys}"));
    assert!(with("UNIT_REMOVE=Day\nOFFSET_REMOVE=2").contains("172800s 3600s"));
    assert!(with("UNIT_REMOVE=hour\nOFFSET_REMOVE=2\nFREQUENCY_REMOVE=5").contains("7200s 300s"));
    for keys in ["UNIT_REMOVE=day", "OFFSET_REMOVE=2", "UNIT_REMOVE=day\nOFFSET_REMOVE=0"] {
        assert_eq!(with(keys), with(""));
    }
}

#[test]
fn only_a_well_formed_reference_is_resolved() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    let empty = super::references::resolve(&format!("${{file:{}}}", secret.path().display()), "".as_ref(), &(0..0));
    assert!(empty.is_err());
    fs::write(&secret, "\u{feff}s3cr${et}\r\n").unwrap();
    let labels = format!("LABELS=a <${{file:{}}}>,b $${{PATH}},c ${{1}} $${{2}} ${{x", secret.path().display());
    let summary = summary("logBus.conf", format!("{BASIC}{labels}"));
    assert!(summary.contains(r#"{"a":"<s3cr${et}>","b":"${PATH}","c":"${1} $${2} ${x"}"#), "{summary}");
    assert!(!crate::output::mask(&summary).contains("s3cr"));
}

#[test]
fn metrics_listen_on_loopback_unless_told_otherwise() {
    let with = |keys: &str| parse("logBus.conf", format!("{BASIC}{keys}")).unwrap().settings.metrics;
    assert_eq!(with(""), None);
    assert_eq!(with("METRICS=9598"), "127.0.0.1:9598".parse().ok());
    assert_eq!(with("METRICS=[::]:1"), "[::]:1".parse().ok());
}
