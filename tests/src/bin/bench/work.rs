//! Each job's lines, and how each collector is told to parse and enrich them.

use edgebus_tests::workload::{Lines, WIDE_COLUMNS};

const ACCESS: &str = concat!(
    r#"^(?<ip>\S+) \S+ (?<user>\S+) \[(?<time>[^\]]+)\] "(?<method>\S+) [^=]+=(?<seq>\d+) \S+" "#,
    r#"(?<status>\d+) (?<bytes>\d+) "(?<referer>[^"]*)" "(?<agent>[^"]*)"$"#
);

/// Fluent Bit has no CSV parser. This pattern leaves `items` as one text, so it has less to do.
const CSV_BY_PATTERN: &str = concat!(
    r#"^(?<type>[^,]*),(?<account_id>[^,]*),(?<time>[^,]*),(?<event_name>[^,]*),(?<seq>[^,]*),"#,
    r#"(?<amount>[^,]*),(?<is_vip>[^,]*),"?(?<city>(?<=")[^"]*|[^,]*)"?,(?<items>[^,]*)$"#
);

/// Every group has to give back what it took, or take more.
pub const BACKTRACKING: &str =
    r"^(?<at>.+?) \[(?<thread>.*)\] (?<level>DEBUG|INFO|WARN|ERROR) (?<class>.*?) - (?<message>.*) seq=(?<seq>\d+)$";
/// Not anchored, and with word boundaries.
pub const SEARCHING: &str = r"\b(?<level>DEBUG|INFO|WARN|ERROR)\b.*\btook (?<ms>\d+) ms\b.*\bseq=(?<seq>\d+)";

const TRACE_START: &str = r"^\d{4}-";
const TRACE: &str = r"^(?<at>\S+ \S+) \[(?<thread>[^\]]+)\] (?<message>[^=]*)=(?<seq>\d+)\n(?<trace>[\s\S]*)";

#[derive(Clone)]
pub struct Work {
    pub lines: Lines,
    /// For a `logBus.conf` with its defaults, `None`.
    pub edgebus: Option<Edgebus>,
    pub fluent_bit: FluentBit,
    /// A program in VRL. Without one, Vector is left out.
    pub vector: Option<String>,
}

/// Lines of TOML.
#[derive(Clone, Default)]
pub struct Edgebus {
    pub source: String,
    /// It may go on with enrichers' tables.
    pub parser: String,
}

#[derive(Clone, Default)]
pub struct FluentBit {
    /// The lines of a `[PARSER]`, and any further sections of its file.
    pub parser: String,
    /// The last lines of the `[INPUT]`, and any filters.
    pub input: String,
    /// Its parser takes the time out of the record, and its output puts it back under this key.
    pub date_key: Option<&'static str>,
}

impl Work {
    fn new(lines: Lines, edgebus: String, fluent_bit: String) -> Work {
        Work {
            lines,
            edgebus: Some(Edgebus { parser: edgebus, ..Edgebus::default() }),
            fluent_bit: FluentBit { parser: fluent_bit, input: " parser lines\n".to_owned(), date_key: None },
            vector: None,
        }
    }

    fn flat_json(lines: Lines) -> Work {
        let vector = Some(". = object!(parse_json!(.message))".to_owned());
        Work { vector, ..Work::new(lines, "use = 'json'".to_owned(), " format json\n".to_owned()) }
    }

    pub fn tiny() -> Work {
        Work::flat_json(Lines::Tiny)
    }

    pub fn events(lines: Lines) -> Work {
        Work { edgebus: None, ..Work::flat_json(lines) }
    }

    /// The filter tests each record and keeps it.
    pub fn enriched() -> Work {
        let mut work = Work::flat_json(Lines::Tiny);
        work.edgebus.iter_mut().for_each(|edgebus| {
            edgebus.parser += "\n[[app.bench.enricher]]\nuse = 'filter'\ndrop = { field = 'level', matches = '^debug' }\n\
                               [[app.bench.enricher]]\nuse = 'fields'\nremove = ['took_ms']\nmask = ['user']\n\
                               rename = { event = 'name' }"
        });
        work.fluent_bit.input += "[FILTER]\n name grep\n match *\n exclude level ^debug\n\
                                  [FILTER]\n name modify\n match *\n remove took_ms\n set user xxx\n rename event name\n";
        Work { vector: None, ..work }
    }

    pub fn access() -> Work {
        let mut work = Work::new(
            Lines::Access,
            format!(
                "use = 'regex'\npattern = '{ACCESS}'\nschema = 'time date,seq int,status int,bytes int'\n\
                 time_field = 'time'"
            ),
            format!(
                " format regex\n regex {ACCESS}\n time_key time\n time_format %d/%b/%Y:%H:%M:%S %z\n\
                 \x20types seq:integer status:integer bytes:integer\n"
            ),
        );
        work.fluent_bit.date_key = Some("time");
        work.vector = Some(format!(
            ". = parse_regex!(.message, r'{ACCESS}')\n.time = parse_timestamp!(.time, \"%d/%b/%Y:%H:%M:%S %z\")\n\
             .seq = to_int!(.seq)\n.status = to_int!(.status)\n.bytes = to_int!(.bytes)"
        ));
        work
    }

    pub fn csv() -> Work {
        let mut work = Work::new(
            Lines::Csv,
            "use = 'csv'\nlist_separator = '|'\nschema = '#type string,#account_id string,#time date,\
             #event_name string,seq int,amount float,is_vip bool,city string,items list'"
                .to_owned(),
            format!(
                " format regex\n regex {CSV_BY_PATTERN}\n time_key time\n time_format %Y-%m-%d %H:%M:%S.%L\n\
                 \x20types seq:integer amount:float is_vip:bool\n"
            ),
        );
        work.fluent_bit.date_key = Some("time");
        work.vector = Some(
            r##"cells = parse_csv!(.message)
. = {"#type": cells[0], "#account_id": cells[1], "#time": parse_timestamp!(cells[2], "%F %T%.3f"),
     "#event_name": cells[3], "seq": to_int!(cells[4]), "amount": to_float!(cells[5]),
     "is_vip": to_bool!(cells[6]), "city": cells[7], "items": split!(cells[8], "|")}"##
                .to_owned(),
        );
        work
    }

    /// `parser` is `csv` or `splitter`.
    pub fn wide(parser: &str) -> Work {
        let (mut schema, mut pattern, mut types) =
            ("seq int".to_owned(), "^(?<seq>[^,]*)".to_owned(), "seq:integer".to_owned());
        let kinds = [("int", "integer"), ("string", "string"), ("float", "float")];
        for (index, (own, peers)) in kinds.iter().cycle().take(WIDE_COLUMNS).enumerate() {
            schema += &format!(",c{index} {own}");
            pattern += &format!(",(?<c{index}>[^,]*)");
            types += &format!(" c{index}:{peers}");
        }
        Work::new(
            Lines::WideCsv,
            format!("use = '{parser}'\nseparator = ','\nschema = '{schema}'"),
            format!(" format regex\n regex {pattern}$\n types {types}\n"),
        )
    }

    pub fn messages(pattern: &str) -> Work {
        Work::new(
            Lines::Messages,
            format!("use = 'regex'\npattern = '{pattern}'\nschema = 'seq int'"),
            format!(" format regex\n regex {pattern}\n types seq:integer\n"),
        )
    }

    /// Each line is sent as one text.
    pub fn raw() -> Work {
        let mut work = Work::new(Lines::Messages, "use = 'raw'".to_owned(), " format json\n".to_owned());
        work.fluent_bit.input.clear();
        work
    }

    pub fn traces() -> Work {
        let mut work = Work { lines: Lines::Traces, ..Work::messages(TRACE) };
        work.edgebus.iter_mut().for_each(|edgebus| edgebus.source = format!("multiline_start = '{TRACE_START}'"));
        work.fluent_bit.parser += &format!(
            "[MULTILINE_PARSER]\n name traces\n type regex\n flush_timeout 1000\n\
             \x20rule \"start_state\" \"/{TRACE_START}/\" \"more\"\n rule \"more\" \"/^\\D/\" \"more\"\n"
        );
        work.fluent_bit.input =
            " multiline.parser traces\n[FILTER]\n name parser\n match *\n key_name log\n parser lines\n".to_owned();
        work
    }
}
