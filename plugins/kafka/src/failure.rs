//! What goes wrong, and whether trying again can help.

use std::fmt;

/// A broker's error code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Code(pub i16);

macro_rules! codes {
    ($($number:literal $name:ident $lasting:literal $($advice:literal)?,)*) => {
        impl Code {
            $(pub const $name: Code = Code($number);)*

            /// Kafka's name for it with any advice, and whether a person has to act.
            fn meaning(self) -> Option<(&'static str, bool)> {
                match self.0 {
                    $($number => Some((concat!(stringify!($name) $(, "; ", $advice)?), $lasting)),)*
                    _ => None,
                }
            }
        }
    };
}

codes! {
    0 NONE false,
    1 OFFSET_OUT_OF_RANGE false,
    2 CORRUPT_MESSAGE false,
    3 UNKNOWN_TOPIC_OR_PARTITION false "check that the topic exists",
    5 LEADER_NOT_AVAILABLE false,
    6 NOT_LEADER_OR_FOLLOWER false,
    7 REQUEST_TIMED_OUT false,
    10 MESSAGE_TOO_LARGE false "the limit is the topic's max.message.bytes",
    14 COORDINATOR_LOAD_IN_PROGRESS false,
    15 COORDINATOR_NOT_AVAILABLE false,
    16 NOT_COORDINATOR false,
    17 INVALID_TOPIC_EXCEPTION true,
    18 RECORD_LIST_TOO_LARGE false "the limit is the topic's segment.bytes",
    19 NOT_ENOUGH_REPLICAS false "fewer replicas are in sync than min.insync.replicas",
    20 NOT_ENOUGH_REPLICAS_AFTER_APPEND false,
    22 ILLEGAL_GENERATION false,
    23 INCONSISTENT_GROUP_PROTOCOL true "the group's other members offer neither range nor roundrobin assignment",
    24 INVALID_GROUP_ID true,
    25 UNKNOWN_MEMBER_ID false,
    26 INVALID_SESSION_TIMEOUT true "set `session_timeout` within the broker's group.min and group.max.session.timeout.ms",
    27 REBALANCE_IN_PROGRESS false,
    29 TOPIC_AUTHORIZATION_FAILED true "the cluster's ACLs do not let this user use the topic",
    30 GROUP_AUTHORIZATION_FAILED true "the cluster's ACLs do not let this user use the group",
    31 CLUSTER_AUTHORIZATION_FAILED true,
    32 INVALID_TIMESTAMP true "check this machine's clock",
    33 UNSUPPORTED_SASL_MECHANISM true,
    34 ILLEGAL_SASL_STATE true "this port does not use SASL, so check `security_protocol`",
    35 UNSUPPORTED_VERSION true,
    43 UNSUPPORTED_FOR_MESSAGE_FORMAT true "the topic's message.format.version is older than 0.11, which has neither producer ids nor headers; raise it",
    45 OUT_OF_ORDER_SEQUENCE_NUMBER false,
    46 DUPLICATE_SEQUENCE_NUMBER false,
    47 INVALID_PRODUCER_EPOCH false,
    56 KAFKA_STORAGE_ERROR false,
    58 SASL_AUTHENTICATION_FAILED true,
    59 UNKNOWN_PRODUCER_ID false,
    76 UNSUPPORTED_COMPRESSION_TYPE true,
    81 GROUP_MAX_SIZE_REACHED true,
    87 INVALID_RECORD true "a compacted topic takes only records with a key",
}

impl Code {
    /// `subject` is what the broker was asked about.
    pub fn check(self, subject: impl fmt::Display) -> Result<(), Failure> {
        if self == Code::NONE { Ok(()) } else { Err(self.failure(&subject)) }
    }

    pub fn failure(self, subject: &dyn fmt::Display) -> Failure {
        let (name, is_lasting) = self.meaning().unwrap_or(("see Kafka's list of error codes", false));
        let message = format!("{subject}: Kafka answers with error {}, {name}", self.0);
        Failure { message, code: self, is_lasting }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub message: String,
    /// [`Code::NONE`] unless a broker gave one.
    pub code: Code,
    /// A person has to act.
    pub is_lasting: bool,
}

impl Failure {
    pub fn passing(message: impl Into<String>) -> Failure {
        Failure { message: message.into(), code: Code::NONE, is_lasting: false }
    }

    pub fn lasting(message: impl Into<String>) -> Failure {
        Failure { is_lasting: true, ..Failure::passing(message) }
    }

    #[cold]
    pub fn malformed() -> Failure {
        Failure::passing("a broker's response does not follow Kafka's protocol")
    }

    pub(crate) fn advising(self, advice: &str) -> Failure {
        Failure { message: format!("{}; {advice}", self.message), ..self }
    }
}

impl From<Failure> for String {
    fn from(failure: Failure) -> String {
        failure.message
    }
}
