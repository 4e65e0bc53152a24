//! How each collector parses each kind of line.

use edgebus_tests::workload::Lines;

const ACCESS: &str = concat!(
    r#"^(?<ip>\S+) \S+ (?<user>\S+) \[(?<time>[^\]]+)\] "(?<method>\S+) [^=]+=(?<seq>\d+) \S+" "#,
    r#"(?<status>\d+) (?<bytes>\d+) "(?<referer>[^"]*)" "(?<agent>[^"]*)"$"#
);

/// Fluent Bit has no CSV parser. This pattern leaves `items` as one text, so it has less to do.
const CSV_BY_PATTERN: &str = concat!(
    r#"^(?<type>[^,]*),(?<account_id>[^,]*),(?<time>[^,]*),(?<event_name>[^,]*),(?<seq>[^,]*),"#,
    r#"(?<amount>[^,]*),(?<is_vip>[^,]*),"?(?<city>(?<=")[^"]*|[^,]*)"?,(?<items>[^,]*)$"#
);

pub struct Parsing {
    /// The parser's table in TOML, or `None` for the default in a `logBus.conf`.
    pub edgebus: Option<String>,
    /// The lines of a `[PARSER]`.
    pub fluent_bit: String,
    /// Its parser takes the time out of the record, and its output puts it back under this key.
    pub fluent_bit_date_key: &'static str,
    /// A program in VRL.
    pub vector: String,
}

impl Parsing {
    pub fn of(lines: Lines) -> Parsing {
        match lines {
            Lines::Te { .. } => Parsing {
                edgebus: None,
                fluent_bit: " format json\n".to_owned(),
                fluent_bit_date_key: "false",
                vector: ". = object!(parse_json!(.message))".to_owned(),
            },
            Lines::Access => Parsing {
                edgebus: Some(format!(
                    "use = 'regex'\npattern = '{ACCESS}'\nschema = 'time date,seq int,status int,bytes int'\n\
                     time_field = 'time'"
                )),
                fluent_bit: format!(
                    " format regex\n regex {ACCESS}\n time_key time\n time_format %d/%b/%Y:%H:%M:%S %z\n\
                     \x20types seq:integer status:integer bytes:integer\n"
                ),
                fluent_bit_date_key: "time",
                vector: format!(
                    ". = parse_regex!(.message, r'{ACCESS}')\n.time = parse_timestamp!(.time, \"%d/%b/%Y:%H:%M:%S %z\")\n\
                     .seq = to_int!(.seq)\n.status = to_int!(.status)\n.bytes = to_int!(.bytes)"
                ),
            },
            Lines::Csv => Parsing {
                edgebus: Some(
                    "use = 'csv'\nlist_separator = '|'\nschema = '#type string,#account_id string,#time date,\
                     #event_name string,seq int,amount float,is_vip bool,city string,items list'"
                        .to_owned(),
                ),
                fluent_bit: format!(
                    " format regex\n regex {CSV_BY_PATTERN}\n time_key time\n time_format %Y-%m-%d %H:%M:%S.%L\n\
                     \x20types seq:integer amount:float is_vip:bool\n"
                ),
                fluent_bit_date_key: "time",
                vector: r##"cells = parse_csv!(.message)
. = {"#type": cells[0], "#account_id": cells[1], "#time": parse_timestamp!(cells[2], "%F %T%.3f"),
     "#event_name": cells[3], "seq": to_int!(cells[4]), "amount": to_float!(cells[5]),
     "is_vip": to_bool!(cells[6]), "city": cells[7], "items": split!(cells[8], "|")}"##
                    .to_owned(),
            },
        }
    }
}
