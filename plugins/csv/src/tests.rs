//! Also the tests of typed columns, which the other column parsers share.

use edgebus_sdk::testing::{configure, event_time_us, parse, set_now_us};

use super::*;

/// Single quotes stand for double quotes.
fn csv(settings: &str) -> Result<Csv, SettingsError> {
    configure(&format!("{{'time_zone':'Europe/Berlin',{settings}}}").replace('\'', "\""))
}

/// `expected` is the record, nothing for a skipped line, or a part of the reason.
#[track_caller]
fn check(settings: &str, cases: &[(&str, &str)]) {
    let mut csv = csv(settings).unwrap();
    for (line, expected) in cases {
        let (line, expected) = (line.replace('\'', "\""), expected.replace('\'', "\""));
        match parse(&mut csv, &line) {
            Ok(records) => assert_eq!(records.concat(), expected, "{line}"),
            Err(reason) => assert!(!expected.is_empty() && reason.contains(&expected), "{line}: {reason}"),
        }
    }
}

const THREE: &str = "'schema':'#id string,name string,n int'";

#[test]
fn quotes_hold_separators_quotes_and_line_ends() {
    check(
        THREE,
        &[
            ("'a,b','say ''hi''\r\nnow','5'", r"{'#id':'a,b','name':'say \'hi\'\r\nnow','n':5}"),
            (" a , 'b' , 5 ", "{'#id':' a ','name':'b','n':5}"),
            ("5' nail,'',", r"{'#id':'5\' nail'}"),
        ],
    );
    check("'schema':'a string,b string,c string','separator':' '", &[("a  'b c'", "{'a':'a','c':'b c'}")]);
    assert_eq!(csv(r"'schema':'a int','separator':'\\t'").unwrap().quoted_separator().as_deref(), Some("\t"));
}

#[test]
fn rows_without_data_are_skipped() {
    let lines = ["#id,name,n", "\u{feff}ID, ' Name ' ,N", "", "  ", ",,", ",,,,", "'','',''", "sep=,", "'SEP=,'"];
    check(THREE, &lines.map(|line| (line, "")));
    check("'schema':'a string,b string'", &[("b,b", "{'a':'b','b':'b'}"), ("a,", "{'a':'a'}")]);
}

#[test]
fn a_header_gives_the_order_or_puts_it_in_doubt() {
    let read = |schema: &str, header: &str, row: &str| {
        let mut csv = csv(&format!("'schema':'#user_id string,gold int,gems int{schema}'")).unwrap();
        csv.file_start(format!("{header}\n{row}\n").as_bytes());
        parse(&mut csv, row).map_or_else(|reason| reason, |records| records.concat().replace('"', "'"))
    };
    let swapped = "{'#user_id':'u','gold':100,'gems':1}";
    assert_eq!(read("", "User ID,Gems,Gold", "u,1,100"), swapped);
    assert_eq!(read(",spare string", "user_id,gems,gold,", "u,1,100,"), swapped);
    assert_eq!(read("", "player,gold,gems", "u,100,1"), swapped);
    assert_eq!(read("", "gems,5,gold", "u,100,1"), swapped);
    assert_eq!(read("", "a,b,c\nplayer,gems,gold", "u,100,1"), swapped);
    assert!(read("", "Report,,\n7d_user,gems,gold", "u,1,100").contains("it lacks that of the file's column 1"));
    let twins = "{'#user_id':'u','gold':100,'gems':1,'user_id':'v'}";
    assert_eq!(read(",user_id string", "#user_id,gold,gems,user_id", "u,100,1,v"), twins);
    assert_eq!(read(",user_id string", "user_id,gold,gems,#user_id", "v,100,1,u"), twins);
    assert!(read("", "player,gems,gold", "u,1,100").contains("`gold` as column 3, and the schema as column 2"));
    assert!(read("", "user_id,gems,gold", "u,x,100").starts_with("column 2, `gems`"));
}

#[test]
fn a_title_above_the_header_is_no_record() {
    let mut csv = csv("'schema':'a string,b string,c string,d string'").unwrap();
    csv.file_start(b"Report,,,\nBy day\nMade,today,,\n,,,\na,b,c,d\nx,,,\n");
    assert_eq!([parse(&mut csv, "Report,,,"), parse(&mut csv, "By day")], [Ok(vec![]), Ok(vec![])]);
    assert!(parse(&mut csv, "Made,today,,").unwrap_err().contains("above the file's header"));
    assert_eq!(parse(&mut csv, "x,,,").unwrap(), [r#"{"a":"x"}"#]);
    csv.file_start(b"x,,,\n1,2,3,4\na,b,c,d\n");
    assert_eq!(parse(&mut csv, "x,,,").unwrap(), [r#"{"a":"x"}"#]);
}

#[test]
fn an_epoch_format_does_not_misread_another_date() {
    check(
        "'schema':'#time date,since date','time_format':'epoch'",
        &[
            ("86400,1772582400", "{'#time':'1970-01-02 01:00:00','since':'2026-03-04 01:00:00','#zone_offset':1}"),
            ("86400,20260304", "column 2, `since`, is one time by `time_format` and another by its digits"),
        ],
    );
}

#[test]
fn seconds_are_not_taken_for_milliseconds() {
    check("'schema':'#time date','time_format':'epochMillis'", &[("1772582400", "another by its digits")]);
}

#[test]
fn tes_names_must_be_in_lower_case() {
    assert!(csv("'schema':'#Time date'").err().unwrap().message.contains("write `#time`"));
}

#[test]
fn a_reason_names_the_cause() {
    check(
        THREE,
        &[
            ("name,#id,n", "another order than the rows before it: column 1 is `name`, not `#id`"),
            ("a;b;1,5", "seems to have ';' between its columns"),
            ("'a';'b';1", "seems to have ';' between its columns"),
            ("a\tb\t1", r"seems to have '\t'"),
            ("sep=;", "`sep=` line names ';'"),
            ("a,b", "has 2 columns, but the schema has 3"),
            ("a,b,1,", "add them to the schema"),
            ("a,'b,1", "the quote that opens column 2 is never closed"),
            ("a,'b'c,1", "column 2 has text after its closing quote"),
            ("a,b,1\rc,d,2", "CR alone"),
            ("a,b,'1'\rc,d,2", "CR alone"),
            ("a\0,\0b\0", "`encoding`"),
        ],
    );
    let reason = parse(&mut csv(THREE).unwrap(), b"caf\xe9,b,1").unwrap_err();
    assert!(reason.contains("invalid UTF-8 at byte 4") && reason.contains("`encoding`"), "{reason}");
}

#[test]
fn numbers_keep_their_digits_and_are_valid_json() {
    check(
        "'schema':'i int,f float'",
        &[
            ("123456789012345678901234567890,1.10", "{'i':123456789012345678901234567890,'f':1.10}"),
            ("+5,+.5", "{'i':5,'f':0.5}"),
            ("-007,-00.50", "{'i':-7,'f':-0.50}"),
            ("000,5.", "{'i':0,'f':5}"),
            ("5.0,1.E+03", "{'i':5,'f':1E+03}"),
            ("-,NULL", "{}"),
            ("1e3,1", "column 1, `i`, is an int but has a fraction or an exponent"),
            ("5.000,1", "has a fraction"),
            ("0x1f,1", "column 1, `i`, is not an int"),
            ("'1,234',1", "has a comma"),
            ("1,NaN", "column 2, `f`, is NaN or infinite"),
            ("1,.", "is not a float"),
            ("1,1e", "is not a float"),
            ("1,1.2.3", "is not a float"),
        ],
    );
}

#[test]
fn bools_and_lists() {
    check(
        "'schema':'b bool,l list'",
        &[("TRUE,'a,b'", "{'b':true,'l':['a','b']}"), ("0,a", "{'b':false,'l':['a']}"), ("tr,", "is not a bool")],
    );
    check(r"'schema':'l list','list_separator':'\\t'", &[("a\t\t\\", r"{'l':['a','','\\']}")]);
}

#[test]
fn a_date_gets_tes_spelling_and_an_offset_becomes_the_zones() {
    check(
        "'schema':'#time date,born date'",
        &[
            ("2026/3/4 9:05,9999-12-31", "{'#time':'2026-03-04 09:05:00','born':'9999-12-31 00:00:00'}"),
            ("2026-03-29 02:30:00.5,", "{'#time':'2026-03-29 02:30:00.500'}"),
            ("2026-07-01T00:00:00Z,", "{'#time':'2026-07-01 02:00:00','#zone_offset':2}"),
            (
                "2026-07-01 00:00:00,1767225600",
                "{'#time':'2026-07-01 00:00:00','born':'2026-01-01 01:00:00','#zone_offset':2}",
            ),
            ("01/02/2024,", "set `time_format`"),
            ("2026-02-30,", "does not exist"),
        ],
    );
    check(
        "'schema':'t date,#zone_offset float'",
        &[
            ("2026-01-01T00:00Z,-3.5", "{'t':'2025-12-31 20:30:00','#zone_offset':-3.5}"),
            ("2026-01-01T00:00Z,", "{'t':'2026-01-01 01:00:00','#zone_offset':1}"),
        ],
    );
    check(
        "'schema':'a date,b date','time_format':'dd/MM/yyyy'",
        &[("01/02/2024,2024-03-04", "{'a':'2024-02-01 00:00:00','b':'2024-03-04 00:00:00'}")],
    );
    let mut nepal = configure::<Csv>(r#"{"schema":"t date","time_zone":"GMT+05:45"}"#).unwrap();
    assert_eq!(
        parse(&mut nepal, "2026-01-01T00:00Z").unwrap(),
        [r##"{"t":"2026-01-01 05:45:00","#zone_offset":5.75}"##]
    );
}

#[test]
fn the_event_time_is_the_time_column_unless_another_is_named() {
    set_now_us(7);
    let time = |settings, line| event_time_us(&mut csv(settings).unwrap(), line).unwrap();
    assert_eq!(time("'schema':'#time date,n int'", "1970-01-01 01:00:01,5"), Some(1_000_000));
    assert_eq!(time("'schema':'#time date,n int'", ",5"), Some(7));
    assert_eq!(time("'schema':'t date,n int'", "1970-01-01 01:00:01,5"), None);
    assert_eq!(
        time("'schema':'#time date,n int','time_field':'n','time_format':'epoch'", "2026-01-01,5"),
        Some(5_000_000)
    );
    assert_eq!(time("'schema':'a string','time_pattern':'[0-9]+','time_format':'epoch'", "at 5"), Some(5_000_000));
}

#[test]
fn a_mistake_in_the_settings_is_keyed_to_its_setting() {
    for (settings, key, expected) in [
        ("'shema':'a int'", "shema", "unknown field `shema`, expected one of `separator`, `schema`"),
        ("'schema':'a int,A int'", "schema", "two columns"),
        ("'schema':'a number'", "schema", "the type `number`"),
        ("'schema':'a int','time_field':'t'", "time_field", "no column `t`"),
        ("'schema':'a int','time_format':'epoch'", "time_format", "no effect"),
        (r"'schema':'a int','separator':'\''", "separator", "double quote"),
    ] {
        let error = csv(settings).err().unwrap();
        assert!(error.key == key && error.message.contains(expected), "{error:?}");
    }
}
